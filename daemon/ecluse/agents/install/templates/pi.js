export default async function (pi) {
  const about = (context) => ({
    session_id: context.sessionManager.getSessionId(),
    cwd: context.cwd,
    hook_event_name: context.hasUI ? "PreToolUse" : "PreToolUseUnattended",
    permission_mode: context.hasUI ? "default" : "unattended",
  });
  const call = (context, tool, input) => ({ ...about(context), tool_name: tool, tool_input: input });

  /** The arguments to call the tool with. It throws if the tool must not run. */
  async function cleared(context, tool, input, signal) {
    const tell = (message) => context.ui.notify(message, "warning");
    const answer = await hook(call(context, tool, input), { signal, tell });
    if (answer.decision === "deny") throw new Error(answer.reason);
    if (answer.decision === "ask") {
      const subject = answer.shown ?? JSON.stringify(input.command ?? input.path ?? input);
      if (!(await context.ui.confirm(`Allow ${tool}?`, `${subject}\n\n${answer.reason}`))) {
        await report(call(context, tool, answer.input ?? input), "rejected");
        throw new Error("The person rejected this call.");
      }
    }
    return answer.input ?? input;
  }

  // In the tool itself, so that other extensions still see the command as the model sent it.
  const { createBashTool } = await import("@earendil-works/pi-coding-agent");
  pi.registerTool({
    ...createBashTool(process.cwd()),
    async execute(id, input, signal, onUpdate, context) {
      const replaced = await cleared(context, "bash", input, signal);
      try {
        return await createBashTool(context.cwd).execute(id, replaced, signal, onUpdate);
      } finally {
        if (replaced === input) await report(call(context, "bash", input), "done");
      }
    },
  });

  pi.on("tool_call", async ({ toolName, input }, context) => {
    try {
      if (toolName !== "bash") Object.assign(input, await cleared(context, toolName, input));
      return undefined;
    } catch (error) {
      return { block: true, reason: error.message };
    }
  });
  pi.on("tool_result", async ({ toolName, input, isError }, context) => {
    if (toolName === "bash") return;
    await report(call(context, toolName, input), isError ? "failed" : "done");
  });
  pi.on("before_agent_start", async (_event, context) => {
    await report(about(context), "turn");
  });
  pi.on("session_shutdown", async (_event, context) => {
    await report(about(context), "end");
  });
}
