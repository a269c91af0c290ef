package testscripts

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
)

// website DIR serves a folder on loopback, at $SITE as HOST:PORT. A folder's index.json stands for it.
func cmdWebsite(ts *testscript.TestScript, args []string) {
	dir := ts.MkAbs(args[0])
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if index, err := os.ReadFile(dir + r.URL.Path + "/index.json"); err == nil {
			_, _ = w.Write(index)
		} else {
			http.FileServer(http.Dir(dir)).ServeHTTP(w, r)
		}
	}))
	ts.Defer(server.Close)
	ts.Setenv("SITE", server.Listener.Addr().String())
}

// edits TREES prints a shell script of random edits in that many folders. Many fail, among so few names.
func cmdEdits(ts *testscript.TestScript, args []string) {
	trees, err := strconv.Atoi(args[0])
	ts.Check(err)
	pick := func(choices ...string) string { return choices[rand.IntN(len(choices))] }
	for tree := range trees {
		name := func() string {
			parts := []string{fmt.Sprint("tree", tree)}
			for range 1 + rand.IntN(3) {
				parts = append(parts, pick("a", "b", "'c d'"))
			}
			return strings.Join(parts, "/")
		}
		for range 12 {
			edit := pick(
				`mkdir -p "$(dirname AT)"; echo `+pick("one", "two")+" >AT", "echo more >>AT", "mkdir -p AT",
				"rm -rf AT", "rm -rf AT; mkdir AT", "rm -rf AT; echo file >AT",
				"mv -T AT TO", "cp -aT AT TO", "ln AT TO", "rm -rf AT; ln -sT "+pick("a", "b", ".")+" AT",
				"chmod "+pick("700", "755", "555", "777")+" AT", "touch AT")
			fmt.Fprintln(ts.Stdout(), strings.NewReplacer("AT", name(), "TO", name()).Replace(edit))
		}
	}
}
