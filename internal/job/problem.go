package job

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Problem is one mistake in a document.
type Problem struct {
	// Pos is zero if the mistake has no place, as with an unknown parameter given.
	Pos Pos
	// Step is the id of the step, if the mistake lies in one.
	Step    string
	Message string
	// Hint says what to do, and may be empty.
	Hint string
}

// Errorf makes a problem of the step. Pass the Pos of the step or of its SQL.
func (s *Step) Errorf(at Pos, format string, args ...any) Problem {
	return Problem{Pos: at, Step: s.ID, Message: fmt.Sprintf(format, args...)}
}

// WithHint returns the problem with the given hint.
func (p Problem) WithHint(hint string) Problem {
	p.Hint = hint
	return p
}

func (p Problem) Error() string {
	var text strings.Builder
	if p.Pos.Line > 0 {
		fmt.Fprintf(&text, "line %d, column %d: ", p.Pos.Line, p.Pos.Column)
	}
	if p.Step != "" {
		fmt.Fprintf(&text, "step %q: ", p.Step)
	}
	text.WriteString(p.Message)
	if p.Hint != "" {
		fmt.Fprintf(&text, " (%s)", p.Hint)
	}
	return text.String()
}

// Problems is the error of a bad document. It prints one problem a line.
type Problems []Problem

func (ps Problems) Error() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.Error()
	}
	return strings.Join(lines, "\n")
}

// Err sorts the problems into the document's order and returns them as an
// error, or nil if there are none.
func (ps Problems) Err() error {
	if len(ps) == 0 {
		return nil
	}
	return ps.sorted()
}

func (ps Problems) sorted() Problems {
	slices.SortStableFunc(ps, func(a, b Problem) int { return a.Pos.compare(b.Pos) })
	return slices.Compact(ps)
}

func (p Pos) compare(other Pos) int {
	return cmp.Or(cmp.Compare(p.Line, other.Line), cmp.Compare(p.Column, other.Column))
}

// Suggest returns a hint such as `did you mean "limit"?` that names the
// candidate nearest to word, or "" if none is near.
func Suggest(word string, candidates []string) string {
	if len(word) > maxSuggested {
		return ""
	}
	word = strings.ToLower(word)
	nearest, tooFar := "", min(len(word)/3+2, len(word), 4)
	for _, candidate := range candidates {
		if max(len(candidate)-len(word), len(word)-len(candidate)) >= tooFar {
			continue
		}
		if distance := levenshtein.ComputeDistance(word, strings.ToLower(candidate)); distance < tooFar {
			nearest, tooFar = candidate, distance
		}
	}
	if nearest == "" {
		return ""
	}
	return fmt.Sprintf("did you mean %q?", nearest)
}

// report collects the first maxProblems problems.
type report struct {
	problems Problems
	// step is the id of the step being read, if any.
	step string
	// searches counts the calls of suggest.
	searches int
}

func (r *report) full() bool { return len(r.problems) >= maxProblems }

// suggest is Suggest among names that the document chose, which may be very many.
func (r *report) suggest(word string, candidates iter.Seq[string]) string {
	if r.searches++; r.searches > maxSearches {
		return ""
	}
	return Suggest(word, slices.Sorted(candidates))
}

// failf records a problem. Formats print the document's text as %.60q, which
// keeps a message short and on one line.
func (r *report) failf(at Pos, hint, format string, args ...any) {
	if !r.full() {
		r.problems = append(r.problems, Problem{Pos: at, Step: r.step, Message: fmt.Sprintf(format, args...), Hint: hint})
	}
}

func (r *report) err() error {
	if r.full() {
		return append(r.problems.sorted(), Problem{Message: fmt.Sprintf("stopped after %d problems", maxProblems)})
	}
	return r.problems.Err()
}
