package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/sluice/sluice/dag"
	"github.com/sluice/sluice/internal/engine/duck"
)

// verify checks every trial against one DuckDB query, after the timing is over. Of
// written output it checks the last. It gives the digest that the peers print.
func (w *workload) verify(ctx context.Context, c *cluster, trials []trial) (digest string, err error) {
	db, err := duck.Open(ctx, 4<<30, c.scratch)
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	var want string
	if query := w.answer; query != "" {
		if w.writes != "" {
			query = fmt.Sprintf("SELECT %s FROM (%s)", w.writes, query)
		}
		query = strings.NewReplacer("{data}", strings.ReplaceAll(c.data, "'", "''"), "{scale}", strconv.Itoa(c.scale)).Replace(query)
		if want, err = tabbed(ctx, db, query); err != nil {
			return "", err
		}
	}
	for _, t := range trials {
		if err := w.verifyTrial(t, want, c.scale); err != nil {
			return "", err
		}
	}
	if w.writes != "" {
		if err := w.verifyOutput(ctx, db, c.out(), want); err != nil {
			return "", err
		}
	}
	if !w.needsData {
		return "", nil
	}
	return fmt.Sprintf("%x", sha256.Sum256([]byte(want)))[:16], nil
}

func (w *workload) verifyTrial(t trial, want string, scale int) error {
	done := 0
	for _, stage := range t.stages {
		if done += stage.Done; stage.State != dag.Succeeded {
			return fmt.Errorf("stage %d was %s", stage.ID, stage.State)
		}
	}
	if t.stages != nil && done < w.tasks*scale {
		return fmt.Errorf("only %d tasks ran", done)
	}
	got, err := values(t.rows)
	if err == nil && w.writes == "" && got != want {
		err = fmt.Errorf("got\n%swant\n%s", got, want)
	}
	return err
}

func (w *workload) verifyOutput(ctx context.Context, db *duck.DB, dir, want string) error {
	files := "read_parquet(" + duck.String(dir+"/*.parquet") + ")"
	got, err := tabbed(ctx, db, fmt.Sprintf("SELECT %s FROM %s", w.writes, files))
	if err == nil && got != want {
		err = fmt.Errorf("the output's totals are\n%sinstead of\n%s", got, want)
	}
	if err != nil || w.sortedBy == "" {
		return err
	}
	descents, err := tabbed(ctx, db, fmt.Sprintf("SELECT count(*) FROM (SELECT %[1]s < lag(%[1]s) OVER () AS descends FROM %s) WHERE descends", w.sortedBy, files))
	if err == nil && descents != "0\n" {
		err = errors.New("the output is not in order when its files are read by name")
	}
	return err
}

// tabbed gives a query's rows as lines of tab-separated values.
func tabbed(ctx context.Context, db *duck.DB, query string) (text string, err error) {
	err = db.QueryRowContext(ctx, "SELECT string_agg(line || chr(10), '') FROM (SELECT concat_ws(chr(9), *COLUMNS(*)) AS line FROM ("+query+"))").Scan(&text)
	return text, err
}

// values turns flat JSON Lines into what tabbed gives.
func values(rows []byte) (string, error) {
	var text strings.Builder
	decoder := json.NewDecoder(bytes.NewReader(rows))
	decoder.UseNumber()
	for position := 0; ; position++ {
		token, err := decoder.Token()
		switch {
		case errors.Is(err, io.EOF):
			return text.String(), nil
		case err != nil:
			return "", err
		case token == json.Delim('{'):
			position = 0
		case token == json.Delim('}'):
			text.WriteByte('\n')
		case position == 2:
			fmt.Fprint(&text, token)
		case position%2 == 0:
			fmt.Fprint(&text, "\t", token)
		}
	}
}
