package session

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"agentbox/internal/disk"
)

func TestWhichPastesAreDraggedFiles(t *testing.T) {
	home := disk.Real(t.TempDir())
	p := paster{inbox: filepath.Join(home, ".inbox"), workspace: filepath.Join(home, "tree"), workdir: "/app", home: home}
	errs := []error{os.Symlink("a.txt", filepath.Join(home, "link"))}
	for _, name := range []string{"a.txt", "it's b\u202f.png", ".ssh/key", "Library/Keychains/k", "Library/CloudStorage/c", "huge"} {
		errs = append(errs, disk.Write(filepath.Join(home, name), []byte("content"), 0o600))
	}
	if err := errors.Join(append(errs, os.Truncate(filepath.Join(home, "huge"), maxPastedFile+1))...); err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]string{
		"~/a.txt":                        "COPY/a.txt",
		"'~/a.txt' ":                     "COPY/a.txt ",
		"~/it's b\u202f.png":             "COPY/it_s_b_.png",
		"~/it\\'s\\ b\u202f.png ~/a.txt": "COPY/it_s_b_.png COPY/a.txt",
		"~/Library/CloudStorage/c":       "COPY/c",
		"~/tree/.env":                    "/app/.env",
		"see ~/a.txt":                    "",
		"~/a.txt\n":                      "",
		"~/a.txt ~/.ssh/key":             "",
		"~/tree/../.ssh/key":             "",
		"~/Library/Keychains/k":          "",
		"~/link":                         "",
		"~/huge":                         "",
		"~/missing":                      "",
		"~":                              "",
		"/exit":                          "",
		"~/a.txt $(true) <(true) ${x:?}": "",
		"~/a.txt <(true)":                "",
		"~/{a,a}.txt":                    "",
		"~/*.txt":                        "",
	} {
		got := p.draggedFiles(strings.ReplaceAll(text, "~", home))
		if shown := regexp.MustCompile(`/\.agentbox/in/pasted/\w+`).ReplaceAllString(got, "COPY"); shown != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
		if copied, ok := strings.CutPrefix(got, "/.agentbox/in"); ok {
			if content, _ := os.ReadFile(p.inbox + strings.Fields(copied)[0]); string(content) != "content" {
				t.Errorf("the copy of %q has %q", text, content)
			}
		}
	}
}
