package cli

import (
	"slices"

	"agentbox/internal/lists"
)

// labelled is a table whose first column names each group of rows.
type labelled [][]string

func (rows *labelled) add(label string, values ...string) {
	for _, value := range values {
		*rows = append(*rows, []string{label, value})
		label = ""
	}
}

// noValue fills an empty cell.
const noValue = "-"

// withoutEmptyColumns drops each column that has only noValue below its heading.
func withoutEmptyColumns(rows [][]string) [][]string {
	for at := len(rows[0]) - 1; at >= 0; at-- {
		if !slices.ContainsFunc(rows[1:], func(row []string) bool { return row[at] != noValue }) {
			rows = lists.Map(rows, func(row []string) []string { return slices.Delete(row, at, at+1) })
		}
	}
	return rows
}

func yesNo(yes bool) string {
	if yes {
		return "yes"
	}
	return "no"
}

func onOff(on bool) string {
	if on {
		return "on"
	}
	return "off"
}
