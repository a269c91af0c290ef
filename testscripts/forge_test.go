package testscripts

import (
	"cmp"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/rogpeppe/go-internal/testscript"
)

const forgeToken = "dummy-forge-token"

// forgeProjects are the stand-in's repositories. A project's id is its place here, plus one.
var forgeProjects = []string{"team/app", "outsider/app"}

// forge stands in for GitHub and GitLab at once. All requests go to team/app.
type forge struct {
	dir, url string
	mu       sync.Mutex
	pulls    []*forgePull
}

type forgePull struct {
	number                                    int
	project, branch, base, title, body, state string
	draft                                     bool
}

// cmdForge serves git and both APIs on loopback, for the real gh and glab. A GET of an API path that it does not model is answered
// with the file $WORK/api/PATH, in which each slash is an underscore, a commit's id is COMMIT, and \e is the escape character.
//
//	forge start github|gitlab    sets $FORGE to the address, and logs that program in; the repositories are in $WORK/forge
//	forge open PROJECT BRANCH    opens a request into main
//	forge append N TEXT          adds a line to a description, as its author might
//	forge merge N                marks a request as merged
//	forge show                   prints all requests
func cmdForge(ts *testscript.TestScript, args []string) {
	f, _ := ts.Value(forgeKey{}).(*forge)
	f.mu.Lock()
	defer f.mu.Unlock()
	switch args[0] {
	case "start":
		f.start(ts, args[1])
	case "open":
		f.add(&forgePull{project: args[1], branch: args[2], base: "main", title: "From " + args[1], body: "Their words."})
	case "append":
		f.pull(args[1]).body += "\r\n" + args[2]
	case "merge":
		f.pull(args[1]).state = "merged"
	case "show":
		out := ts.Stdout() // which also replaces the last command's output if there is no request
		for _, p := range f.pulls {
			fmt.Fprintf(out, "%d %s:%s into %s draft=%t title=%s\n%s\n", p.number, p.project, p.branch, p.base, p.draft, p.title, p.body)
		}
	default:
		ts.Fatalf("unknown subcommand %s", args[0])
	}
}

type forgeKey struct{}

func (f *forge) start(ts *testscript.TestScript, kind string) {
	git, err := exec.LookPath("git")
	ts.Check(err)
	f.dir = filepath.Join(ts.Getenv("WORK"), "forge")
	for _, project := range forgeProjects {
		ts.Check(ts.Exec("git", "clone", "-q", "--bare", "-c", "http.receivepack=true", ".", filepath.Join(f.dir, project+".git")))
	}
	mux := http.NewServeMux()
	mux.Handle("/", &cgi.Handler{
		Path: git, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + f.dir, "GIT_HTTP_EXPORT_ALL=1"}, Stderr: io.Discard,
	})
	mux.HandleFunc("/api/", f.serveAPI)
	server := httptest.NewTLSServer(mux)
	ts.Defer(server.Close)
	f.url = server.URL
	certificate := filepath.Join(f.dir, "certificate.pem")
	ts.Check(os.WriteFile(certificate, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	variables := []string{"FORGE=" + f.url, "SSL_CERT_FILE=" + certificate, "GIT_SSL_CAINFO=" + certificate}
	if kind == "github" {
		variables = append(variables, "GH_ENTERPRISE_TOKEN="+forgeToken, "GH_TELEMETRY=false")
	} else {
		variables = append(variables, "GITLAB_TOKEN="+forgeToken, "GLAB_SEND_TELEMETRY=false")
	}
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		ts.Setenv(name, value)
	}
}

func (f *forge) add(p *forgePull) *forgePull {
	p.number, p.state = len(f.pulls)+1, "open"
	f.pulls = append(f.pulls, p)
	return p
}

func (f *forge) pull(number string) *forgePull {
	if n, _ := strconv.Atoi(number); n > 0 && n <= len(f.pulls) {
		return f.pulls[n-1]
	}
	return nil
}

// tip returns a branch's commit, or "".
func (f *forge) tip(project, branch string) string {
	out, _ := exec.Command("git", "-C", filepath.Join(f.dir, project+".git"), "rev-parse", "--verify", "--quiet", "refs/heads/"+branch).Output()
	return strings.TrimSpace(string(out))
}

// describe returns a request in one API's form, and brings its reference in team/app up to date.
func (f *forge) describe(p *forgePull, isGitLab bool) string {
	ref := fmt.Sprintf("refs/pull/%d/head", p.number)
	if isGitLab {
		ref = fmt.Sprintf("refs/merge-requests/%d/head", p.number)
	}
	_ = exec.Command("git", "-C", filepath.Join(f.dir, "team/app.git"), "fetch", filepath.Join(f.dir, p.project+".git"), "+"+p.branch+":"+ref).Run()
	title, _ := json.Marshal(p.title)
	body, _ := json.Marshal(p.body)
	tip := f.tip(p.project, p.branch)
	if isGitLab {
		return fmt.Sprintf(`{"iid":%d,"web_url":"%s/team/app/-/merge_requests/%[1]d","state":%[3]q,"title":%s,"description":%s,"draft":%t,"sha":%q,`+
			`"source_branch":%q,"target_branch":%q,"source_project_id":%d,"target_project_id":1,"head_pipeline":{"id":7,"project_id":1,"status":"failed"}}`,
			p.number, f.url, strings.Replace(p.state, "open", "opened", 1), title, body, strings.HasPrefix(p.title, "Draft:"), tip,
			p.branch, p.base, slices.Index(forgeProjects, p.project)+1)
	}
	state := `"state":"open","merged_at":null`
	if p.state == "merged" {
		state = `"state":"closed","merged_at":"2026-01-01T00:00:00Z"`
	}
	return fmt.Sprintf(`{"number":%d,"html_url":"%s/team/app/pull/%[1]d",%[3]s,"title":%s,"body":%s,"draft":%t,`+
		`"head":{"ref":%q,"sha":%q,"repo":{"full_name":%q}},"base":{"ref":%q,"repo":{"full_name":"team/app"}}}`,
		p.number, f.url, state, title, body, p.draft, p.branch, tip, p.project, p.base)
}

func (f *forge) serveAPI(w http.ResponseWriter, r *http.Request) {
	f.mu.Lock()
	defer f.mu.Unlock()
	status, answer := http.StatusUnauthorized, `{"message":"Bad credentials"}`
	if strings.HasSuffix(cmp.Or(r.Header.Get("Authorization"), r.Header.Get("Private-Token")), forgeToken) {
		status, answer = http.StatusOK, f.answer(r)
	}
	if answer == "" {
		status, answer = http.StatusNotFound, `{"message":"Not Found"}`
	}
	w.Header().Set("Content-Type", "text/plain")
	if json.Valid([]byte(answer)) {
		w.Header().Set("Content-Type", "application/json")
	}
	w.WriteHeader(status)
	_, _ = io.WriteString(w, answer)
}

// answer returns "" for what does not exist.
func (f *forge) answer(r *http.Request) string {
	isGitLab := strings.HasPrefix(r.URL.Path, "/api/v4/")
	prefixes := strings.NewReplacer("/api/v3/repos/team/app", "", "/api/v4/projects/team%2Fapp", "", "/api/v3", "", "/api/v4", "", "/api", "")
	path := prefixes.Replace(r.URL.EscapedPath())
	path = strings.NewReplacer("/merge_requests", "/pulls", "/repository/", "/").Replace(path)
	number, isPull := strings.CutPrefix(path, "/pulls/")
	branch, isBranch := strings.CutPrefix(path, "/branches/")
	switch {
	case path == "/user":
		return `{"id":1,"login":"user","username":"user"}`
	case path == "":
		return `{"id":1,"default_branch":"main"}`
	case path == "/projects/2":
		return `{"id":2,"path_with_namespace":"outsider/app"}`
	case isBranch && f.tip("team/app", branch) != "":
		return "{}"
	case path == "/pulls" && r.Method == http.MethodGet:
		return f.list(r, isGitLab)
	case path == "/pulls":
		return f.describe(f.change(r, f.add(&forgePull{project: "team/app"})), isGitLab)
	case isPull && f.pull(number) != nil:
		return f.describe(f.change(r, f.pull(number)), isGitLab)
	}
	parts := strings.Split(path[1:], "/")
	if parts[0] == "commits" {
		parts[1] = "COMMIT"
	}
	text, _ := os.ReadFile(filepath.Join(f.dir, "..", "api", strings.Join(parts, "_")))
	return strings.ReplaceAll(string(text), `\e`, "\x1b")
}

func (f *forge) list(r *http.Request, isGitLab bool) string {
	var found []string
	for _, p := range f.pulls {
		owner, _, _ := strings.Cut(p.project, "/")
		if p.state == "open" && (r.FormValue("head") == owner+":"+p.branch || r.FormValue("source_branch") == p.branch) {
			found = append(found, f.describe(p, isGitLab))
		}
	}
	return "[" + strings.Join(found, ",") + "]"
}

// change applies the fields of a call's body, if that is declared as JSON.
func (f *forge) change(r *http.Request, p *forgePull) *forgePull {
	var fields struct {
		Title, Head, Base string
		Body, Description *string
		Draft             bool
		Source            string `json:"source_branch"`
		Target            string `json:"target_branch"`
	}
	if strings.HasPrefix(r.Header.Get("Content-Type"), "application/json") {
		_ = json.NewDecoder(r.Body).Decode(&fields)
	}
	if owner, branch, ok := strings.Cut(fields.Head, ":"); ok {
		p.project, p.branch = owner+"/app", branch
	}
	p.title, p.body = cmp.Or(fields.Title, p.title), *cmp.Or(fields.Body, fields.Description, &p.body)
	p.branch, p.base, p.draft = cmp.Or(fields.Source, p.branch), cmp.Or(fields.Base, fields.Target, p.base), p.draft || fields.Draft
	return p
}
