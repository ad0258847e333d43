const CLIENT = "{quoted client}";
/** Milliseconds. A quicker answer is opencode's automatic approval, which a plugin cannot see. */
const TIME_TO_READ = 700;

export const Ecluse = async ({ client, directory }) => {
  const agents = new Map(); // by session
  const parents = new Map();
  const unanswered = new Map(); // timers, by question
  // Nobody sees a question that `opencode run` asks.
  const mode = process.argv.includes("run") ? "unattended" : "default";
  const root = (session) => (parents.has(session) ? root(parents.get(session)) : session);
  const about = (session) => ({ session_id: root(session), cwd: directory, permission_mode: mode });
  const call = (session, tool, input) => ({ ...about(session), tool_name: tool, tool_input: input });
  const tell = (message) =>
    client.tui.showToast({ body: { message, variant: "warning", duration: 30_000 } }).catch(() => {});

  /** The rules that opencode would have applied to the command itself. */
  async function rulesOf(sessionID) {
    const [all, session] = await Promise.all([
      client.app.agents({ throwOnError: true }),
      client.session.get({ path: { id: sessionID }, throwOnError: true }),
    ]);
    const agent = all.data.find((each) => each.name === agents.get(sessionID));
    if (!agent) throw new Error("Ecluse cannot tell which of opencode's agents makes this call.");
    return [...agent.permission, ...(session.data.permission ?? [])];
  }

  return {
    async config(config) {
      if (!CLIENT) return;
      const given = config.permission ?? {};
      const { bash = {}, ...others } = typeof given === "string" ? { "*": given } : given;
      if (bash === "deny") return;
      const theirs = typeof bash === "string" ? { "*": bash } : bash;
      const ours = { [`${CLIENT} run *`]: "allow", [`${CLIENT} ask *`]: "ask" };
      // In its old place, since the last rule that matches decides.
      config.permission = { ...(given.bash ? given : others), bash: { ...theirs, ...ours } };
    },
    async "chat.message"({ sessionID }) {
      if (!parents.has(sessionID)) await report(about(sessionID), "turn");
    },
    async "chat.params"({ sessionID, agent }) {
      const name = agent.name ?? agent;
      if (!["title", "summary", "compaction"].includes(name)) agents.set(sessionID, name);
    },
    async "tool.execute.before"({ tool, sessionID }, { args }) {
      const mayChange = tool === "bash" || args.filePath?.startsWith("/tmp/");
      const rules = mayChange ? await rulesOf(sessionID) : [];
      const answer = await hook({ ...call(sessionID, tool, args), rules }, { tell });
      if (answer.decision && answer.decision !== "allow") throw new Error(answer.reason);
      Object.assign(args, answer.input);
      // The prompt that follows has no place for the reason.
      if (answer.input && answer.reason) await tell(answer.reason);
    },
    async "tool.execute.after"({ tool, sessionID, args }) {
      await report(call(sessionID, tool, args), "done");
    },
    async event({ event: { type, properties } }) {
      if (type === "session.created" && properties.info.parentID) {
        parents.set(properties.info.id, properties.info.parentID);
      } else if (type === "permission.asked" && properties.permission === "bash") {
        // Without this report, the daemon asks in `ecluse approve` before it runs the command.
        const announce = () => {
          unanswered.delete(properties.id);
          for (const command of properties.patterns) {
            report(call(properties.sessionID, "bash", { command }), "prompt");
          }
        };
        unanswered.set(properties.id, setTimeout(announce, TIME_TO_READ));
      } else if (type === "permission.replied") {
        clearTimeout(unanswered.get(properties.requestID));
        unanswered.delete(properties.requestID);
      }
    },
  };
};
