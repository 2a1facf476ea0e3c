package write

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

// record says that a write was committed, so that a retry of its job, which is
// another job, does not write again. A folder keeps the latest records as the
// lines of its _SUCCESS, and a single file its own in an extended attribute.
type record struct {
	Write string `json:"write"`
	Rows  int64  `json:"rows"`
	// At orders the writes to a bucket, in Unix nanoseconds.
	At int64 `json:"at,omitempty"`
}

const (
	maxRecords      = 1000
	recordAttribute = "user.sluice.write"
)

// recorded gives the row of this write, if the destination says it is committed.
func (t *Target) recorded(destination string) (*Row, error) {
	var text []byte
	if t.Single {
		// Not every file system has attributes. There, the mode decides again.
		text = make([]byte, 128)
		n, _ := unix.Getxattr(destination, recordAttribute, text)
		text = text[:max(n, 0)]
	} else {
		var err error
		if text, err = readMarker(destination); err != nil {
			return nil, err
		}
	}
	return t.rowIn(parseRecords(text)), nil
}

func (t *Target) rowIn(records []record) *Row {
	for _, r := range records {
		if r.Write == t.Lineage {
			return &Row{Path: t.Path, Rows: r.Rows}
		}
	}
	return nil
}

// withRecord adds a record, and drops the oldest beyond the limit.
func withRecord(records []record, r record) []record {
	return append(records[max(0, len(records)+1-maxRecords):], r)
}

func readMarker(folder string) ([]byte, error) {
	path := filepath.Join(folder, successName)
	if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() {
		return nil, ignore(ignore(err, fs.ErrNotExist), unix.ENOTDIR)
	}
	text, err := os.ReadFile(path)
	return text, ignore(err, fs.ErrNotExist)
}

// parseRecords passes over what other tools put in a _SUCCESS.
func parseRecords(text []byte) []record {
	var records []record
	for line := range bytes.Lines(text) {
		var r record
		if json.Unmarshal(line, &r) == nil && r.Write != "" {
			records = append(records, r)
		}
	}
	return records
}

func formatRecords(records ...record) []byte {
	var text bytes.Buffer
	for _, r := range records {
		_ = json.NewEncoder(&text).Encode(r) // A string and an integer always encode.
	}
	return text.Bytes()
}

// writeMarker writes the _SUCCESS of a staging folder: the records that it has,
// those of the destination, and this commit's.
func (c *commit) writeMarker(folder string) error {
	staged, stagedErr := readMarker(folder)
	published, err := readMarker(c.destination)
	if err := cmp.Or(stagedErr, err); err != nil {
		return err
	}
	var records []record
	for _, r := range slices.Concat(parseRecords(staged), parseRecords(published)) {
		if r.Write != c.Lineage && !slices.Contains(records, r) {
			records = append(records, r)
		}
	}
	records = withRecord(records, record{Write: c.Lineage, Rows: c.rows})
	next := filepath.Join(c.work, "marker")
	if err := cmp.Or(os.WriteFile(next, formatRecords(records...), 0o666), syncPath(next)); err != nil {
		return err
	}
	return cmp.Or(c.rename(next, filepath.Join(folder, successName)), syncPath(folder))
}

func (c *commit) recordOnFile(path string) {
	_ = unix.Setxattr(path, recordAttribute, formatRecords(record{Write: c.Lineage, Rows: c.rows}), 0) // See recorded.
}
