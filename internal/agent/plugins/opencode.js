// An OpenCode plugin that reports the main conversation to agentbox's hook.
import { spawnSync } from "node:child_process"

// An OpenCode that one of this one's commands starts must not report, so it does not inherit the variable.
const hook = process.env.AGENTBOX_HOOK

function tell(name, fields) {
  spawnSync(hook, { input: JSON.stringify({ hook_event_name: name, ...fields }), stdio: ["pipe", "ignore", "ignore"], timeout: 3000 })
}

export const Agentbox = async () => {
  if (!hook) return {}
  const subagents = new Set()
  let answer = ""
  let error
  let inTurn = false

  function endTurn() {
    if (!error) tell("Stop", { last_assistant_message: answer })
    else if (error.name === "MessageAbortedError") tell("Interrupt")
    else tell("StopFailure", { last_assistant_message: error.data?.message ?? error.name })
    inTurn = false
  }

  return {
    "shell.env": async (_, output) => {
      output.env.AGENTBOX_HOOK = ""
      output.env.NPM_CONFIG_FETCH_RETRIES = process.env.AGENTBOX_NPM_RETRIES // the user's own value; npm ignores an empty one
    },
    "chat.message": async ({ sessionID }, { parts }) => {
      if (subagents.has(sessionID)) return
      answer = ""
      error = undefined
      inTurn = true
      tell("UserPromptSubmit", { prompt: parts.filter((part) => part.type === "text" && !part.synthetic).map((part) => part.text).join("\n") })
    },
    "tool.execute.before": async ({ tool, sessionID }, { args }) => {
      if (subagents.has(sessionID)) return
      if (answer) tell("Said", { last_assistant_message: answer })
      answer = ""
      tell("PreToolUse", { tool_name: tool, tool_input: args })
    },
    "experimental.text.complete": async ({ sessionID }, { text }) => {
      if (!subagents.has(sessionID)) answer = text
    },
    event: async ({ event: { type, properties } }) => {
      const isMain = !subagents.has(properties?.sessionID)
      if (type === "session.created" && properties.info.parentID) subagents.add(properties.info.id)
      if (type === "permission.asked") tell("PermissionRequest", { tool_name: properties.permission, tool_input: properties.patterns.join(", ") })
      if (type === "question.asked") tell("PermissionRequest", { tool_input: { questions: properties.questions } })
      if (["permission.replied", "question.replied", "question.rejected"].includes(type)) tell("PostToolUse")
      if (type === "session.error" && isMain) error = properties.error
      if (type === "session.compacted" && isMain) error = undefined
      if (type === "session.idle" && isMain && inTurn) endTurn()
    },
  }
}
