// Command bench measures agentbox against the bare engine, and fails if a target is missed.
// docs/performance.md describes the method.
package main

import (
	"flag"
	"fmt"
	"os"
	"slices"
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
	flag.IntVar(&b.files, "files", 50000, "files in the large repository")
	flag.StringVar(&b.only, "only", "", "groups of cases, with commas between; an unknown name lists them")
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

// group is a set of cases that -only can choose.
type group struct {
	name    string
	measure func(engines []string) error
}

func onEach(measure func(engine string) error) func([]string) error {
	return func(engines []string) error {
		for _, engine := range engines {
			if err := measure(engine); err != nil {
				return err
			}
		}
		return nil
	}
}

// groups returns the groups that -only chooses. Groups that write much come last, because their writes disturb whatever follows.
func (b *bench) groups() ([]group, error) {
	all := []group{
		{"small", func(engines []string) error { return b.smallCommands(engines[0]) }},
		{"start", onEach(b.firstOutputs)}, {"warm", onEach(b.warmLaunches)}, {"second", onEach(b.secondProject)}, {"ten", onEach(b.tenAtOnce)},
		{"devcontainer", onEach(b.fullDevcontainer)}, {"gateway", onEach(b.gateway)}, {"link", onEach(b.link)},
		{"activity", onEach(b.activity)},
		{"serve", onEach(b.hotReload)}, {"install", onEach(b.install)}, {"large", b.largeRepository}, {"change", onEach(b.largeChange)},
		{"history", b.history}, {"ready", onEach(b.timeToReady)}, {"import", b.imported}, {"task", b.tasks}, {"gate", b.gate},
		{"kubernetes", b.cluster},
		{"refs", b.scale("refs")}, {"boxes", b.scale("boxes")}, {"records", b.scale("records")}, {"files", b.scale("files")},
	}
	if b.only == "" {
		return all, nil
	}
	var names []string
	for _, group := range all {
		names = append(names, group.name)
	}
	var chosen []group
	for name := range strings.SplitSeq(b.only, ",") {
		at := slices.Index(names, name)
		if at < 0 {
			return nil, fmt.Errorf("-only: %q is none of %s", name, strings.Join(names, ", "))
		}
		chosen = append(chosen, all[at])
	}
	return chosen, nil
}

func (b *bench) run(engines []string) error {
	groups, err := b.groups()
	if err != nil {
		return err
	}
	if b.scratch, err = os.MkdirTemp("", "agentbox-bench-"); err != nil {
		return err
	}
	defer func() { _ = disk.RemoveAll(b.scratch) }()
	fmt.Fprintln(b.table, "CASE\tMEASURED\tAGAINST\tRESULT\tTARGET")
	for _, group := range groups {
		if err := group.measure(engines); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) report(name, measured, against string, result, target float64, unit string) {
	verdict := ""
	if atLeast := unit == " MB/s"; result > target && !atLeast || result < target && atLeast {
		verdict = "  MISSED"
		b.missed++
	}
	fmt.Fprintf(b.table, "%s\t%s\t%s\t%.2f%s\t%g%s%s\n", name, measured, against, result, unit, target, unit, verdict)
}
