package engine_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"
	"testing"
)

func TestTPCH(t *testing.T) {
	d, db := newDriver(t), openDatabase(t)
	setup := "CALL dbgen(sf = 0.01);"
	for _, table := range []string{"region", "nation", "supplier", "part", "partsupp", "orders", "lineitem"} {
		setup += fmt.Sprintf("COPY %s TO '%s/%[1]s.parquet' (ROW_GROUP_SIZE 4096);", table, d.dir)
	}
	if _, err := db.ExecContext(d.ctx, setup); err != nil {
		t.Fatal(err)
	}
	for _, query := range []int{2, 4, 9, 14, 21} {
		var answer string
		err := db.QueryRowContext(d.ctx, "SELECT answer FROM tpch_answers() WHERE scale_factor = 0.01 AND query_nr = ?", query).Scan(&answer)
		if err != nil {
			t.Fatal(err)
		}
		document, err := os.ReadFile(fmt.Sprintf("../../examples/tpch/q%02d.yaml", query))
		if err != nil {
			t.Fatal(err)
		}
		// Once as one task for each table, and once split and shuffled.
		for _, settings := range []string{"", "\n    partitions: 3"} {
			if d.cluster.SlotMemory = 1 << 30; settings != "" {
				d.cluster.SlotMemory = 1 << 20
			}
			result, err := d.run(strings.ReplaceAll(string(document), ".parquet\n", ".parquet"+settings+"\n"))
			if err != nil {
				t.Fatalf("query %d: %v", query, err)
			}
			if err := compareAnswer(result, answer); err != nil {
				t.Errorf("query %d%s: %v", query, settings, err)
			}
		}
	}
}

// compareAnswer compares JSON Lines with a table whose values are set apart by bars.
func compareAnswer(result []byte, answer string) error {
	lines := strings.Split(strings.TrimSuffix(answer, "\n"), "\n")
	if got := bytes.Count(result, []byte{'\n'}); got != len(lines)-1 {
		return fmt.Errorf("got %d rows, want %d", got, len(lines)-1)
	}
	names, decoder := strings.Split(lines[0], "|"), json.NewDecoder(bytes.NewReader(result))
	for _, line := range lines[1:] {
		var row map[string]json.RawMessage
		if err := decoder.Decode(&row); err != nil {
			return err
		}
		for i, want := range strings.Split(line, "|") {
			got := strings.Trim(string(row[names[i]]), `"`)
			a, errA := strconv.ParseFloat(got, 64)
			b, errB := strconv.ParseFloat(want, 64)
			if got != want && (errA != nil || errB != nil || math.Abs(a-b) > 1e-9) {
				return fmt.Errorf("%s is %q in the row %s", names[i], got, line)
			}
		}
	}
	return nil
}
