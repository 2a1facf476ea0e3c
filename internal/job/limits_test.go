package job

import (
	"fmt"
	"strings"
	"testing"
)

// repeated formats a piece with each number below n.
func repeated(format string, n int) string {
	var out strings.Builder
	for i := range n {
		fmt.Fprintf(&out, format, i, i+1)
	}
	return out.String()
}

func chain(steps int) string {
	return "steps:\n  - range: 10\n" + repeated("  - select: n + %[1]d AS n\n", steps-1)
}

var pastLimits = []struct{ name, doc, want string }{
	{"size", strings.Repeat(" ", MaxDocument+1), "larger than the limit of 1 MiB"},
	{"steps", chain(MaxSteps + 1), "line 10002, column 5: the job has 10001 steps"},
	{"brackets", strings.Repeat("[", MaxDocument), "nested deeper"},
	{"dashes", strings.Repeat("- ", MaxDocument/2), "nested deeper"},
	{"JSON", `{"a":` + strings.Repeat("[", 5000) + strings.Repeat("]", 5000) + "}", "line 1, column 69: values are nested deeper"},
	{"nested aliases", "- &a0 x\n" + repeated("- &a%[2]d [*a%[1]d]\n", 100), "nested deeper"},
	{"doubling aliases", "- &a0 x\n" + repeated("- &a%[2]d [*a%[1]d, *a%[1]d]\n", 50), "aliases expand"},
	{"doubling merges", "- &a0 {a: b}\n" + repeated("- &a%[2]d {<<: [*a%[1]d, *a%[1]d]}\n", 30), "aliases expand"},
	{"parameters", "params: {a: " + strings.Repeat("x", 1e5) + "}\nsteps: [read: " + strings.Repeat("$a", 1e4) + "]", "parameters expand"},
	{"problems", repeated("k%[1]d: 1\n", 20_000), "stopped after 100 problems"},
	{"unknown ids", "steps:\n" + repeated("- {limit: 1, id: a%030[1]da, from: b%030[1]db}\n", MaxSteps), "stopped after 100 problems"},
	{"long cycle", "steps:\n" + repeated("- {limit: 1, id: s%d, from: s%d}\n", MaxSteps-1) + "- {limit: 1, id: s9999, from: s0}", "s7 needs ... needs s0"},
	{"not UTF-8", "name: a\npool: caf\xe9", "line 2, column 10: the document is not UTF-8"},
}

func TestLimits(t *testing.T) {
	for _, test := range pastLimits {
		if _, err := Parse([]byte(test.doc), nil); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s: got %.300v", test.name, err)
		}
	}
}

func TestLongestChain(t *testing.T) {
	j := mustParse(t, chain(MaxSteps), nil)
	if len(j.Steps) != MaxSteps || j.Last.Input != j.Steps[MaxSteps-2] {
		t.Errorf("got %d steps", len(j.Steps))
	}
}

func BenchmarkParse(b *testing.B) {
	run := func(name, doc string) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for text := []byte(doc); b.Loop(); {
				_, _ = Parse(text, nil)
			}
		})
	}
	for _, steps := range []int{3, 500, 5000} {
		run(fmt.Sprint(steps, " steps"), chain(steps))
	}
	run("3 steps of JSON", `{"steps": [{"range": 10}, {"select": "n + 1 AS n"}, {"limit": 1}]}`)
	for _, test := range pastLimits {
		run("refusing "+test.name, test.doc)
	}
}

func BenchmarkRedactNothing(b *testing.B) {
	for doc := []byte(chain(3)); b.Loop(); {
		Redact(doc)
	}
}
