package testscripts

import (
	"encoding/csv"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"testing"

	"agentbox/internal/disk"
)

// corpus holds public configurations, each beside the reference CLI's answer. It is no part of the project.
const corpus = "../../shared/devcontainers"

// answer has the keys of an expected.json.
type answer struct {
	Kind                               string
	Image, Dockerfile, Context, Target *string
	Args, ContainerEnv                 map[string]string
	Features, Lifecycle                []string
}

func TestPublicConfigurations(t *testing.T) {
	if !disk.IsDir(corpus) {
		t.Skip("needs " + corpus)
	}
	sources, err := os.Open(filepath.Join(corpus, "SOURCES.tsv"))
	if err != nil {
		t.Fatal(err)
	}
	defer sources.Close()
	reader := csv.NewReader(sources)
	reader.Comma = '\t'
	rows, err := reader.ReadAll()
	if err != nil || len(rows) < 2 {
		t.Fatalf("no sources: %v", err)
	}
	for _, row := range rows[1:] {
		t.Run(row[0], func(t *testing.T) {
			dir := filepath.Join(corpus, row[0])
			want, err := disk.ReadJSON[answer](filepath.Join(dir, "expected.json"))
			if err != nil {
				t.Fatal(err)
			}
			// With no PATH there is no engine, and no git either.
			cmd := exec.Command(filepath.Join(shared, "bin", "agentbox"), "devcontainer", "--json")
			cmd.Dir, cmd.Env = dir, []string{"HOME=" + t.TempDir()}
			out, err := cmd.Output()
			var got answer
			if err != nil || json.Unmarshal(out, &got) != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("%v: got %s", err, out)
			}
		})
	}
}
