package testscripts

import (
	_ "embed"

	"github.com/rogpeppe/go-internal/testscript"
)

//go:embed kills.sh
var killHelpers string

// trials FILE runs a bash script that has the functions of kills.sh.
func cmdTrials(ts *testscript.TestScript, args []string) {
	ts.Check(ts.Exec("bash", "-c", killHelpers+`. "$0"`, ts.MkAbs(args[0])))
}
