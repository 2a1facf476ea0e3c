package read

import (
	"fmt"
	"strings"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/remote"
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
		return dag.Fatalf("%s: %s", lineOf(path, line), b.cause)
	}
	return dag.Fatalf("%s, column %q: %s", lineOf(path, line), b.column, b.cause)
}

// lineOf names a place in a file, or a message of a stream.
func lineOf(path string, line int64) string {
	if strings.HasPrefix(path, remote.Stream+"://") {
		return fmt.Sprintf("%s, seq %d", path, line)
	}
	return fmt.Sprintf("%s, line %d", path, line)
}

// excerpt quotes the start of a text for a message.
func excerpt(text string) string { return fmt.Sprintf("%.80q", text) }
