package agent

// table has one row per agent. The first is the default.
var table = []Agent{
	{
		Name: "claude-code", Binary: "claude",
		Package: "@anthropic-ai/claude-code", Script: "https://claude.ai/install.sh",
		Folders: []Folder{{
			Path: ".claude", Override: "CLAUDE_CONFIG_DIR",
			Logins:  []string{".credentials.json"},
			Private: []string{"projects", "shell-snapshots", "session-env"},
			Watched: []Watch{
				{Path: "settings.json", Keys: claudeKeys},
				{Path: "settings.local.json", Keys: claudeKeys},
				{Path: ".claude.json", Keys: []string{"mcpServers", "projects.*.mcpServers"}},
				{Path: "plugins/installed_plugins.json"}, {Path: "plugins/cache"},
				{Path: "plugins/known_marketplaces.json", Keys: []string{"*.source", "*.installLocation"}},
				{Path: "hooks"}, {Path: "commands"}, {Path: "agents"}, {Path: "skills"},
			},
			// The host's copy of this file lies outside the folder. Without it Claude asks a
			// logged-in user to log in again.
			SeedWhenLoggedIn: Seed{Path: ".claude.json", Content: `{"hasCompletedOnboarding": true}`},
		}},
		Keys:    []string{"ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"},
		Forward: []string{"ANTHROPIC_BASE_URL", "ANTHROPIC_MODEL"},
		Hosts:   []string{"=platform.claude.com", "=claude.ai", "=claude.com"}, LoginArgs: []string{"auth", "login"},
		Env: []string{"CLAUDE_CONFIG_DIR=" + home + "/.claude", "DISABLE_AUTOUPDATER=1"},
		// Claude refuses its skip flag to root unless told that it is in a sandbox.
		RootEnv:   []string{"IS_SANDBOX=1"},
		SkipFlags: []string{"--dangerously-skip-permissions"},
		AutoFlags: []string{"--permission-mode", "auto"}, PromptArgs: []string{"--print"},
		StreamArgs: []string{"--output-format=stream-json", "--verbose"}, ResumeArgs: []string{"--continue"}, SignalsTurns: true,
		answerFirstRun: answerClaude,
		Conversation:   `^projects/[^/]+/[^/]+\.jsonl$`,
		Skills:         "/etc/claude-code/.claude/skills",
	},
	{
		Name: "codex", Binary: "codex", Package: "@openai/codex", NeedsNode: true,
		Folders: []Folder{{
			Path: ".codex", Override: "CODEX_HOME",
			Logins: []string{"auth.json"},
			// The app-server folders hold the socket of a background server. Shared, they would let
			// a box run commands through the host's.
			Private: []string{"sessions", "archived_sessions", "shell_snapshots", "app-server-control", "app-server-daemon"},
			Watched: []Watch{
				{Path: "config.toml", Keys: codexKeys},
				{Path: "hooks.json"}, {Path: "rules"}, {Path: "plugins"},
			},
		}},
		Keys:    []string{"CODEX_API_KEY", "OPENAI_API_KEY"},
		Forward: []string{"OPENAI_BASE_URL"},
		Hosts:   []string{"=chatgpt.com", "=auth.openai.com"}, LoginArgs: []string{"login"},
		Env:       []string{"CODEX_SQLITE_HOME=" + History},
		SkipFlags: []string{"--dangerously-bypass-approvals-and-sandbox"},
		// Codex's own sandbox needs namespaces that a container does not grant.
		AskFlags:   []string{"--sandbox", "danger-full-access"},
		Replaces:   []string{"--sandbox", "-s", "--yolo", "--dangerously-bypass-approvals-and-sandbox", "--approve-for-me"},
		PromptArgs: []string{"exec"},
		StreamArgs: []string{"--json"}, ResumeArgs: []string{"resume", "--last"}, StdinArg: "-", SignalsTurns: true,
		answerFirstRun: answerCodex,
		Conversation:   `^sessions/.*\.jsonl$`,
		Skills:         sharedSkills,
	},
	{
		Name: "qwen-code", Binary: "qwen", Package: "@qwen-code/qwen-code", NeedsNode: true,
		Folders: []Folder{{
			Path: ".qwen", Override: "QWEN_HOME",
			Logins: []string{"oauth_creds.json", ".env"}, LoginChoice: "settings.json",
			Watched: []Watch{{Path: "settings.json", Keys: geminiKeys}, {Path: ".env"}, {Path: "extensions"}, {Path: "commands"}, {Path: "skills"}},
		}},
		Keys:      []string{"OPENAI_API_KEY", "DASHSCOPE_API_KEY", "BAILIAN_CODING_PLAN_API_KEY"},
		Forward:   []string{"OPENAI_BASE_URL", "OPENAI_MODEL"},
		Hosts:     []string{"=chat.qwen.ai", "=portal.qwen.ai"},
		Env:       []string{"QWEN_RUNTIME_DIR=" + History, "QWEN_CODE_SUPPRESS_YOLO_WARNING=1"},
		SkipFlags: []string{"--yolo"},
		AutoFlags: []string{"--approval-mode", "auto-edit"}, PromptFlag: "--prompt",
		StreamArgs: []string{"--output-format=stream-json"}, ResumeArgs: []string{"--continue"}, SignalsTurns: true,
		answerFirstRun: answerQwen,
		Replaces:       []string{"--yolo", "-y", "--approval-mode"},
		Conversation:   `/chats/`,
		Skills:         sharedSkills,
	},
	{
		Name: "gemini", Binary: "gemini", Package: "@google/gemini-cli", NeedsNode: true,
		Folders: []Folder{{
			Path: ".gemini", Override: "GEMINI_CLI_HOME", OverrideSuffix: ".gemini",
			Logins: []string{"oauth_creds.json", "gemini-credentials.json", ".env"}, LoginChoice: "settings.json",
			Private: []string{"tmp", "history"},
			Watched: []Watch{
				{Path: "settings.json", Keys: geminiKeys}, {Path: ".env"}, {Path: "trusted_hooks.json"},
				{Path: "trustedFolders.json"}, {Path: "extensions"}, {Path: "commands"}, {Path: "skills"},
			},
		}},
		Keys:      []string{"GEMINI_API_KEY", "GOOGLE_API_KEY"},
		Forward:   []string{"GOOGLE_GEMINI_BASE_URL", "GEMINI_MODEL", "GOOGLE_CLOUD_PROJECT"},
		Hosts:     []string{"=oauth2.googleapis.com", "=cloudcode-pa.googleapis.com"},
		SkipFlags: []string{"--yolo", "--skip-trust"},
		AutoFlags: []string{"--approval-mode", "auto_edit"}, PromptFlag: "--prompt",
		StreamArgs: []string{"--output-format=stream-json"}, ResumeArgs: []string{"--resume=latest"}, answerFirstRun: answerGemini,
		Replaces:     []string{"--yolo", "-y", "--approval-mode"},
		Conversation: `/chats/`,
		Skills:       sharedSkills,
	},
	{
		Name: "opencode-ai", Binary: "opencode", Package: "opencode-ai",
		Folders: []Folder{
			{
				Path: ".config/opencode", Override: "XDG_CONFIG_HOME", OverrideSuffix: "opencode",
				Watched: openCodeWatches,
			},
			{
				Path: ".local/share/opencode", Override: "XDG_DATA_HOME", OverrideSuffix: "opencode",
				Logins:  []string{"auth.json"},
				Private: []string{"snapshot", "storage"},
			},
			{Path: ".opencode", Optional: true, Watched: openCodeWatches},
		},
		Keys:    []string{"OPENCODE_API_KEY", "ANTHROPIC_API_KEY", "OPENAI_API_KEY", "OPENROUTER_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY"},
		Forward: []string{"ANTHROPIC_BASE_URL", "OPENAI_BASE_URL"},
		Hosts:   []string{"=models.opencode.ai"}, LoginArgs: []string{"auth", "login"},
		Env:       []string{"OPENCODE_DB=" + History + "/opencode.db", "OPENCODE_DISABLE_AUTOUPDATE=1"},
		SkipFlags: []string{"--auto"}, FlagsAfter: []string{"run"}, PromptArgs: []string{"run"},
		StreamArgs: []string{"--format=json"}, ResumeArgs: []string{"--continue"},
		Conversation: `opencode\.db$`,
		Skills:       sharedSkills,
	},
	{
		Name: "cursor", Binary: "cursor-agent", Script: "https://cursor.com/install",
		Folders: []Folder{
			{
				Path: ".cursor", Override: "CURSOR_CONFIG_DIR",
				Private: []string{"chats", "projects"},
				Watched: []Watch{{Path: "hooks.json"}, {Path: "mcp.json"}, {Path: "hooks"}, {Path: "commands"}, {Path: "skills"}},
			},
			{Path: ".config/cursor", Override: "XDG_CONFIG_HOME", OverrideSuffix: "cursor", Logins: []string{"auth.json"}},
		},
		Keys:    []string{"CURSOR_API_KEY", "CURSOR_AUTH_TOKEN"},
		Forward: []string{"CURSOR_API_ENDPOINT"},
		Hosts:   []string{"cursor.sh", "=cursor.com"}, LoginArgs: []string{"login"},
		SkipFlags: []string{"--force"}, PromptArgs: []string{"--print", "--trust"},
		StreamArgs: []string{"--output-format=stream-json"}, ResumeArgs: []string{"--continue"},
		Conversation: `^chats/`,
		Skills:       sharedSkills,
	},
	{Name: None},
}

const sharedSkills = home + "/.agents/skills"

// These are the settings by which each agent can be made to run a program.
var (
	claudeKeys = []string{
		"hooks", "disableAllHooks", "apiKeyHelper", "statusLine", "fileSuggestion", "awsAuthRefresh",
		"awsCredentialExport", "otelHeadersHelper", "env", "permissions", "mcpServers",
		"enableAllProjectMcpServers", "enabledPlugins", "extraKnownMarketplaces",
	}
	codexKeys       = []string{"notify", "mcp_servers", "hooks", "plugins", "marketplaces", "model_providers", "shell_environment_policy"}
	geminiKeys      = []string{"hooks", "mcpServers", "mcp", "extensions", "env", "tools.discoveryCommand", "tools.callCommand"}
	openCodeKeys    = []string{"mcp", "plugin", "formatter", "lsp", "command", "provider"}
	openCodeWatches = []Watch{
		{Path: "opencode.json", Keys: openCodeKeys}, {Path: "opencode.jsonc", Keys: openCodeKeys}, {Path: "config.json", Keys: openCodeKeys},
		{Path: "plugin"}, {Path: "plugins"}, {Path: "tool"}, {Path: "tools"}, {Path: "bin"},
	}
)
