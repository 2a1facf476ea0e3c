package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/sluice/sluice/client"
)

// tpch runs a job of examples/tpch on what peers/tpch.py wrote to the folder tpch of
// the input, and compares it with DuckDB's result for the query itself.
func tpch(number int) *workload {
	name := fmt.Sprintf("q%02d", number)
	w := &workload{needsData: true}
	w.job = func(_ context.Context, c *cluster) (client.Job, error) {
		query, err := os.ReadFile(filepath.Join(c.data, "tpch", "queries", name+".sql"))
		if err != nil {
			return client.Job{}, fmt.Errorf("run peers/tpch.py first: %w", err)
		}
		var tables []string
		for table := range strings.FieldsSeq("customer lineitem nation orders part partsupp region supplier") {
			tables = append(tables, fmt.Sprintf("%s AS NOT MATERIALIZED (FROM '{data}/tpch/sf1/%[1]s.parquet')", table))
		}
		w.answer = "WITH " + strings.Join(tables, ", ") + " " + strings.TrimRight(string(query), "; \n")
		document, err := os.ReadFile(filepath.Join("examples", "tpch", name+".yaml"))
		return client.Job{Document: document, Params: map[string]string{"data": "tpch/sf1"}}, err
	}
	return w
}
