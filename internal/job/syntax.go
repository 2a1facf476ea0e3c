package job

import (
	"errors"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v4"
)

const (
	blockHint   = "put | after the key, and the text indented on the next line"
	newStepHint = "start each step with a dash"
	stepsHint   = "a job is `steps:` and a list of steps below it, such as `- read: data.csv`"
)

// around returns the parts of a line before and from a position.
func around(text []byte, at Pos) (before, after string) {
	number := 0
	for line := range strings.Lines(string(text)) {
		if number++; number == at.Line {
			chars := []rune(line)
			column := min(max(at.Column-1, 0), len(chars))
			return string(chars[:column]), string(chars[column:])
		}
	}
	return "", ""
}

// pastedMarks are what text picks up from web pages, chats and other languages.
var pastedMarks = []struct {
	pattern       *regexp.Regexp
	message, hint string
}{
	{regexp.MustCompile(`(?m)(?:^ *|[:-])(\x{a0})`), "this is a no-break space, which YAML reads as text", "type an ordinary space"},
	{regexp.MustCompile("(?m)^(```)"), "this is a Markdown code fence", "remove it"},
	{regexp.MustCompile(`(?m)^\s*(//|/\*)`), "neither YAML nor JSON has such comments", "start a comment with #"},
}

// pasted looks for such a mark on the line of a syntax error or the two above.
func pasted(text []byte, at Pos) (Problem, bool) {
	c := newCursor(text)
	start := c.seek(Pos{at.Line - 2, 1})
	lines := text[start:newCursor(text).seek(Pos{at.Line + 1, 1})]
	for _, mark := range pastedMarks {
		if match := mark.pattern.FindSubmatchIndex(lines); match != nil {
			return Problem{Pos: c.advance(start + match[2]), Message: mark.message, Hint: mark.hint}, true
		}
	}
	return Problem{}, false
}

// closedValue matches a line whose value has opened and closed a quote or bracket.
var closedValue = regexp.MustCompile(`^[ -]*(?:\w+:|-) +('.*'|".*"|\[.*\]|\{.*\})`)

// ExplainYAML turns the YAML library's error about text into a problem. It never
// quotes the text, since a line that does not parse may hold a secret.
func ExplainYAML(text []byte, err error) Problem {
	failure, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return Problem{Pos: Pos{1, 1}, Message: "not valid YAML: " + err.Error()}
	}
	at := Pos{failure.Mark.Line, failure.Mark.Column}
	context := Pos{failure.ContextMark.Line, failure.ContextMark.Column}
	if at.Line == 0 {
		at = newCursor(text).advance(failure.Mark.Index)
	}
	if problem, found := pasted(text, at); found {
		return problem
	}
	before, after := around(text, at)
	says := func(words string) bool { return strings.Contains(failure.ContextMsg+" "+failure.Message, words) }
	problem := Problem{Pos: at, Message: "not valid YAML: " + failure.Message}
	switch {
	case says("max depth"):
		var r report
		r.failNesting(at)
		return r.problems[0]
	case closedValue.MatchString(before) && !says("flow") && !says("escape"):
		return Problem{Pos: at, Message: "YAML ends a value at the quote or bracket that closes its first one, but more follows", Hint: blockHint}
	case says("unknown anchor"):
		return Problem{Pos: at, Message: "YAML reads a leading * as an alias, and no anchor has this name", Hint: blockHint}
	case says("scanning an alias"):
		return Problem{Pos: context, Message: "YAML reads a leading * as an alias", Hint: blockHint}
	case says("tab character") || strings.HasPrefix(after, "\t"):
		return Problem{Pos: at, Message: "YAML does not allow a tab here", Hint: "indent with spaces"}
	case says("escape"):
		problem.Hint = `between double quotes a backslash is written \\; or ` + blockHint
	case says("quoted scalar"):
		return Problem{Pos: context, Message: "this quote is never closed", Hint: "close it, or " + blockHint}
	case says("could not find expected ':'"):
		return Problem{Pos: context, Message: "this line is not `key: value`", Hint: "put a space after the colon, or indent a line that continues the one above"}
	case says("mapping values are not allowed") && strings.Contains(before, ": "):
		return Problem{Pos: at, Message: "YAML reads `: ` in plain text as the end of a key", Hint: blockHint}
	case says("flow") && strings.HasSuffix(before, "$"):
		problem.Hint = "inside [ ] or { }, put quotes around text that holds ${name}"
	case says("flow") && !says("node content"):
		problem.Hint = "check the commas and brackets, and put quotes around text that holds any"
	case says("cannot start any token") || says("node content") || says("block scalar") || says("scanning a"):
		problem.Hint = "put quotes around a value that starts with punctuation"
	case failure.Stage != yaml.ReaderStage:
		problem.Hint = "check the indentation: the keys of a step line up, and so do the dashes of a list"
	}
	return problem
}
