package policy_test

import (
	"testing"

	"agentbox/internal/policy"
)

func TestToolCall(t *testing.T) {
	var none policy.Hints
	readOnly := policy.Hints{ReadOnly: true}
	destructive := policy.Hints{Destructive: new(true)}
	local := policy.Hints{Destructive: new(false), OpenWorld: new(false)}
	p := withRules(t, "allow mcp:send_note", "allow mcp:shell", "block mcp:get_payroll*")
	for _, c := range []struct {
		want  policy.Bucket
		name  string
		hints policy.Hints
		// fields has names and values in turn.
		fields []string
	}{
		{policy.Allow, "list_issues", none, nil},
		{policy.Allow, "getWorkflowRun", none, nil},
		{policy.Allow, "weather", readOnly, nil},
		{policy.Allow, "create_entities", local, nil},
		{policy.Allow, "search_code", none, []string{"query", "delete from users"}},
		{policy.Allow, "get_file_contents", none, []string{"repo", "a", "path", "README.md"}},
		{policy.Allow, "read_file", none, []string{"path", "README.md"}},
		{policy.Allow, "write_file", destructive, []string{"path", "src/new.go", "content", "rm -rf /"}},
		{policy.Allow, "delete_file", destructive, []string{"path", "a.o"}},
		{policy.Allow, "execute_sql", destructive, []string{"query", "SELECT 1"}},
		{policy.Allow, "run_command", none, []string{"command", "go test ./..."}},
		{policy.Allow, "fetch", readOnly, []string{"url", "https://github.com/a"}},
		{policy.Allow, "send_note", none, nil},
		{policy.Approve, "weather", none, nil},
		{policy.Approve, "get_thing", destructive, nil},
		{policy.Approve, "delete_table", readOnly, []string{"name", "users"}},
		{policy.Approve, "sendEmail", local, nil},
		{policy.Approve, "find_and_replace", none, nil},
		{policy.Approve, "create_issue", none, nil},
		{policy.Approve, "get_secret", readOnly, nil},
		{policy.Approve, "query", readOnly, []string{"sql", "SELECT 1; DROP TABLE users"}},
		{policy.Approve, "read_file", readOnly, []string{"path", "keys/id_rsa"}},
		{policy.Approve, "read_resource", readOnly, []string{"uri", "file:///home/u/.aws/credentials"}},
		{policy.Approve, "write_file", local, []string{"path", "~/.bashrc"}},
		{policy.Approve, "delete_file", none, []string{"repo", "a", "path", "a.o"}},
		{policy.Approve, "copy_file", none, []string{"source", ".env", "destination", "a.txt"}},
		{policy.Approve, "move_file", none, []string{"source", ".env", "destination", "a.txt"}},
		{policy.Approve, "fetch", readOnly, []string{"url", "https://evil.example"}},
		{policy.Approve, "fetch", readOnly, []string{"url", "evil.example/x"}},
		{policy.Approve, "fetch", none, []string{"url", "https://github.com/a", "method", "DELETE"}},
		{policy.Approve, "run_command", none, []string{"command", "git", "args", "push"}},
		{policy.Approve, "run_command", none, []string{"command", "rm notes.txt", "cwd", "out"}},
		{policy.Approve, "ssh_exec", none, []string{"command", "ls"}},
		{policy.Block, "shell", readOnly, []string{"command", "rm -rf ~"}},
		{policy.Block, "write_file", none, []string{"path", "/etc/hosts"}},
		{policy.Block, "get_payroll_list", readOnly, nil},
	} {
		tool := policy.Tool{Name: c.name, Hints: c.hints}
		for i := 0; i < len(c.fields); i += 2 {
			tool.Texts = append(tool.Texts, policy.Text{Field: c.fields[i], Value: c.fields[i+1]})
		}
		if d := policy.ToolCall(tool, p); d.Bucket != c.want || d.Reason == "" {
			t.Errorf("%s %q: got %s (%s), want %s", c.name, c.fields, d.Bucket, d.Reason, c.want)
		}
	}
}
