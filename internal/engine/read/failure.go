package read

import (
	"fmt"

	"github.com/sluice/sluice/dag"
)

// contradicted asks for the exact way of planning.
func contradicted(format string, args ...any) error {
	message := fmt.Sprintf(format, args...)
	return &dag.Failure{Kind: dag.Replan, Message: message, Hint: []byte(message)}
}

// badRow is what is wrong with a record. Column is empty if all of it is.
type badRow struct {
	column, cause string
}

func (b *badRow) Error() string { return b.cause }

func (b *badRow) at(path string, line int64) error {
	if b.column == "" {
		return dag.Fatalf("%s, line %d: %s", path, line, b.cause)
	}
	return dag.Fatalf("%s, line %d, column %q: %s", path, line, b.column, b.cause)
}

// excerpt quotes the start of a text for a message.
func excerpt(text string) string { return fmt.Sprintf("%.80q", text) }
