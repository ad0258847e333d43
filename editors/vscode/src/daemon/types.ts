// The API's messages, as they are received.

export type { Change__Output as Change } from "../../generated/ecluse/v1/Change";
export type { Diff__Output as Diff } from "../../generated/ecluse/v1/Diff";
export type { FileVersions__Output as FileVersions } from "../../generated/ecluse/v1/FileVersions";
export type { Finding__Output as Finding } from "../../generated/ecluse/v1/Finding";
export type { GetStatusResponse__Output as Status } from "../../generated/ecluse/v1/GetStatusResponse";
export type { JobInfo__Output as Job } from "../../generated/ecluse/v1/JobInfo";
export type { Mode__Output as Mode } from "../../generated/ecluse/v1/Mode";
export type { Offer__Output as Offer } from "../../generated/ecluse/v1/Offer";
export type { OperationInfo__Output as Operation } from "../../generated/ecluse/v1/OperationInfo";
export type { Plan__Output as Plan } from "../../generated/ecluse/v1/Plan";
export type { Preview__Output as Preview } from "../../generated/ecluse/v1/Preview";
export type { Reply__Output as Reply } from "../../generated/ecluse/v1/Reply";
export type { Request__Output as Request } from "../../generated/ecluse/v1/Request";
export type { SessionInfo__Output as Session } from "../../generated/ecluse/v1/SessionInfo";
export type { SkipAnswers__Output as SkipAnswers } from "../../generated/ecluse/v1/SkipAnswers";
export type { TrailEntry__Output as TrailEntry } from "../../generated/ecluse/v1/TrailEntry";
export type { Verdict__Output as Verdict } from "../../generated/ecluse/v1/Verdict";
export type { WrittenSecret__Output as WrittenSecret } from "../../generated/ecluse/v1/WrittenSecret";
