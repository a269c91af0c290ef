// A pi extension that reports the conversation to agentbox's hook.
import { spawnSync } from "node:child_process"

function tell(name, fields) {
  const input = JSON.stringify({ hook_event_name: name, ...fields })
  spawnSync(process.env.AGENTBOX_HOOK, { input, stdio: ["pipe", "ignore", "ignore"], timeout: 3000 })
}

const textOf = (message) => (message?.content ?? []).filter((part) => part.type === "text").map((part) => part.text).join("\n")

export default function (pi) {
  let last
  pi.on("before_agent_start", ({ prompt }) => {
    last = undefined
    tell("UserPromptSubmit", { prompt })
  })
  pi.on("message_end", ({ message }) => {
    if (message.role !== "assistant") return
    last = message
    if (message.stopReason === "toolUse") tell("Said", { last_assistant_message: textOf(message) })
  })
  pi.on("tool_execution_start", ({ toolName, args }) => tell("PreToolUse", { tool_name: toolName, tool_input: args }))
  pi.on("agent_settled", ({ aborted }) => {
    if (aborted || last?.stopReason === "aborted") tell("Interrupt")
    else if (last?.stopReason === "error") tell("StopFailure", { last_assistant_message: last.errorMessage })
    else tell("Stop", { last_assistant_message: textOf(last) })
  })
}
