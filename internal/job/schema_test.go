package job

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

const (
	schemaFile = "../../docs/job.schema.json"
	manualFile = "../../docs/jobs.md"
)

func readFile(t *testing.T, name string) string {
	t.Helper()
	content, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

// validator checks documents against the published schema.
func validator(t *testing.T) func(doc string) error {
	t.Helper()
	compiled, err := jsonschema.NewCompiler().Compile(schemaFile)
	if err != nil {
		t.Fatal(err)
	}
	return func(doc string) error {
		var r report
		root := load([]byte(doc), &r)
		if root == nil {
			return r.err()
		}
		value, err := jsonschema.UnmarshalJSON(bytes.NewReader(appendJSON(nil, root, asWritten)))
		if err != nil {
			return err
		}
		return compiled.Validate(value)
	}
}

func TestSchemaFileIsCurrent(t *testing.T) {
	if *update {
		if err := os.WriteFile(schemaFile, Schema(), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if readFile(t, schemaFile) != string(Schema()) {
		t.Error("run: go test ./internal/job -update")
	}
}

func TestSchemaAgreesWithParse(t *testing.T) {
	validate := validator(t)
	if err := validate(everyCommonKey); err != nil {
		t.Error(err)
	}
	for _, test := range validSteps {
		// Editors' own YAML readers take 010 for a number, and see the cut in DECIMAL(9, 2).
		step := strings.NewReplacer("010", "10", "DECIMAL(9, 2)", "DECIMAL").Replace(test.step)
		if err := validate(preamble + step); err != nil {
			t.Errorf("%s: %v", step, err)
		}
	}
	for _, step := range []string{"limt: 1", "limit: x", "limit: -1", "limit: 1\n  by: n", "limit: 1\n  sort: n", "join: a\n  how: outer", "distinct: false"} {
		if validate(preamble+step) == nil {
			t.Errorf("the schema accepts %q", step)
		}
	}
}

func TestExamplesFitTheSchema(t *testing.T) {
	validate := validator(t)
	for _, pattern := range []string{"../../examples/*.yaml", "../../examples/*/*.yaml"} {
		names, err := filepath.Glob(pattern)
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range names {
			if err := validate(readFile(t, name)); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
	}
}

func TestManual(t *testing.T) {
	manual, validate := readFile(t, manualFile), validator(t)
	names := slices.Concat(keyNames(jobKeys), keyNames(stepKeys))
	for _, o := range operations {
		names = append(names, keyNames(o.keys)...)
	}
	for _, name := range names {
		if !strings.Contains(manual, "`"+name+"`") && !strings.Contains(manual, "`"+name+":") {
			t.Errorf("the manual lacks the key %s", name)
		}
	}
	for _, block := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(manual, -1) {
		mustParse(t, block[1], nil)
		if err := validate(block[1]); err != nil {
			t.Error(err)
		}
	}
}
