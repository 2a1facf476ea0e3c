package integration

import (
	"fmt"
	"strings"
	"testing"
)

func TestChainOf5000Steps(t *testing.T) {
	document := "steps:\n- range: 2" + strings.Repeat("\n- select: n + 1 AS n\n- filter: n > 0", 2500)
	equal(t, "rows", newCluster(t).must(document, "sluice", "run", "-", "--format", "csv"), "n\n2500\n2501\n")
}

func TestGlobOfManyFiles(t *testing.T) {
	c := newCluster(t)
	for i := range 10_000 {
		writeFile(t, c.path(fmt.Sprintf("part-%d.csv", i)), fmt.Sprintf("n\n%d\n", i))
	}
	const document = "steps: [{read: part-*.csv}, {aggregate: [count(*) AS files, sum(n) AS total]}]"
	equal(t, "rows", c.must(document, "sluice", "run", "-", "--format", "csv"), "files,total\n10000,49995000\n")
}
