// Command bench measures agentbox against the bare engine, and fails if a target is missed.
// docs/performance.md describes the method.
package main

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"

	"agentbox/internal/disk"
)

// bench is one run of the benchmark.
type bench struct {
	binary, scratch, only string
	pairs, files          int
	table                 *tabwriter.Writer
	missed                int
}

func main() {
	b := &bench{table: tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)}
	flag.StringVar(&b.binary, "binary", "agentbox", "the program to measure")
	flag.IntVar(&b.pairs, "pairs", 40, "interleaved runs per figure")
	flag.IntVar(&b.files, "files", 50000, "files in the large repository; 0 leaves it out")
	flag.StringVar(&b.only, "only", "", "one group of cases: warm, devcontainer, gateway or large")
	engines := flag.String("engines", "podman,docker", "the engines to measure on")
	flag.Parse()
	err := b.run(strings.Split(*engines, ","))
	_ = b.table.Flush()
	if err == nil && b.missed > 0 {
		err = fmt.Errorf("%d targets missed", b.missed)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func (b *bench) run(engines []string) (err error) {
	if b.scratch, err = os.MkdirTemp("", "agentbox-bench-"); err != nil {
		return err
	}
	defer func() { _ = disk.RemoveAll(b.scratch) }()
	fmt.Fprintln(b.table, "CASE\tMEASURED\tAGAINST\tRESULT\tTARGET")
	for _, engine := range engines {
		for _, group := range []struct {
			name    string
			measure func(string) error
		}{{"warm", b.warmLaunches}, {"devcontainer", b.fullDevcontainer}, {"gateway", b.gateway}} {
			if b.only != "" && b.only != group.name {
				continue
			}
			if err := group.measure(engine); err != nil {
				return err
			}
		}
	}
	if b.only == "large" {
		return b.largeRepository(engines)
	} else if b.only != "" {
		return nil
	}
	if err := b.smallCommands(engines[0]); err != nil || b.files == 0 {
		return err
	}
	return b.largeRepository(engines)
}

func (b *bench) report(name, measured, against string, result, target float64, unit string) {
	verdict := ""
	if atLeast := unit == " MB/s"; result > target && !atLeast || result < target && atLeast {
		verdict = "  MISSED"
		b.missed++
	}
	fmt.Fprintf(b.table, "%s\t%s\t%s\t%.2f%s\t%g%s%s\n", name, measured, against, result, unit, target, unit, verdict)
}
