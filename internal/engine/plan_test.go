package engine_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite the plans in testdata")

func (d *driver) explain(t *testing.T, document string) string {
	t.Helper()
	explanation, err := d.Explain(d.ctx, d.submission(document), d.cluster)
	if err != nil {
		t.Fatalf("%v\n%s", err, document)
	}
	var text strings.Builder
	for _, stage := range explanation.Stages {
		fmt.Fprintf(&text, "stage %d: %d tasks of %v after %v\n", stage.ID, stage.Tasks, stage.Steps, stage.Parents)
		for _, note := range stage.Notes {
			fmt.Fprintf(&text, "  %s\n", note)
		}
	}
	last := explanation.Steps[len(explanation.Steps)-1]
	fmt.Fprintf(&text, "%s gives %v\n", last.ID, last.Columns)
	return text.String()
}

// Each file in testdata is a job, a line of dashes, and its plan.
func TestPlans(t *testing.T) {
	d := newDriver(t)
	paths, err := filepath.Glob("testdata/*.plan")
	if err != nil || len(paths) == 0 {
		t.Fatalf("found no plans: %v", err)
	}
	for _, path := range paths {
		content, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		document, want, _ := strings.Cut(string(content), "----\n")
		got := d.explain(t, document)
		if *update {
			err = os.WriteFile(path, []byte(document+"----\n"+got), 0o600)
		} else if got != want {
			t.Errorf("%s: got\n%swant\n%s", path, got, want)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}
