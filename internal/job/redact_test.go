package job

import (
	"strings"
	"testing"
)

func TestRedact(t *testing.T) {
	// In want, X stands for a hidden value.
	for doc, want := range map[string]string{
		"steps: [range: 1]  # as it is":                         "steps: [range: 1]  # as it is",
		"params: {env: prod, n: 1}\nsteps: [select: key]":       "params: {env: prod, n: 1}\nsteps: [select: key]",
		"params: {API_Token: s, password: null, day: 1}":        "params: {API_Token: X, password: null, day: 1}",
		"steps: [{call: f, args: {db: {password: s}, n: 1}}]":   "steps: [{call: f, args: {db: {password: X}, n: 1}}]",
		"- run: é\n\n  env: {É: é, B: 'a''b', C: \"\\\"\"} # c": "- run: é\n\n  env: {É: X, B: X, C: X} # c",
		"env:\r\n  A: | # pem\r\n    s\r\n    t\r\n  B: s\r\n":  "env:\r\n  A: X\n\n\r\n  B: X\r\n",
		"env:\n  A: s\n    t\nname: n":                          "env:\n  A: X\n\nname: n",
		"name: &a s\nenv: {A: *a, B: *a, <<: {C: !!str 1}}":     "name: &a X\nenv: {A: *a, B: *a, <<: {C: !!str X}}",
		"Environment: [A=s]\nenv: {A=s}":                        "Environment: [X]\nenv: {X}",
		`{"steps":[{"run":"x","\u0065nv":{"A":"s\n","B":12}}]}`: `{"steps":[{"run":"x","\u0065nv":{"A":X,"B":X}}]}`,
		"\ufeffenv: {A: s}":                                     "env: {A: X}",
		"env: {A: s":                                            "",
		"env: {A: s}\nenv: {A: t}":                              "",
		"env: {A: s, <<: {A: overridden}}":                      "env: {A: X, <<: {A: X}}",
		"<<: {env: {A: overridden}}\nenv: {A: s}":               "<<: {env: {A: X}}\nenv: {A: X}",
		"name: \"a\u2028b\"\nenv:\n  A: s\n  B: t\npool: p\n":   "",
	} {
		if got, want := Redact([]byte(doc)), strings.ReplaceAll(want, "X", `"(hidden)"`); got != want {
			t.Errorf("%q\n got %q\nwant %q", doc, got, want)
		}
	}
}

func TestProblemsDoNotQuoteSecrets(t *testing.T) {
	for _, value := range []string{"*s3cret", "!s3cret", "'s3cret", "[s3cret]", "a: s3cret", "@s3cret", `"\s3cret"`} {
		_, err := Parse([]byte("steps:\n- run: x\n  env:\n    A: "+value), nil)
		if err == nil || strings.Contains(err.Error(), "3cret") {
			t.Errorf("%s gave %v", value, err)
		}
	}
}
