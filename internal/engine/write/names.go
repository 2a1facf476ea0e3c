package write

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/sluice/sluice/internal/job"
)

const (
	successName = "_SUCCESS"
	// nullValue is how Hive, Spark and DuckDB spell a null in a folder's name.
	nullValue = "__HIVE_DEFAULT_PARTITION__"
	// appendedPrefix sorts after the digits that start other parts' names.
	appendedPrefix = "part-at-"
)

var (
	formatOfExtension = map[string]job.Format{
		".parquet": job.Parquet, ".csv": job.CSV, ".tsv": job.TSV,
		".jsonl": job.JSONL, ".ndjson": job.JSONL, ".json": job.JSON, ".txt": job.Text,
	}
	compressionOfExtension = map[string]string{".gz": "gzip", ".zst": "zstd"}
)

// kindOf reads a file's name. Either result may be empty.
func kindOf(name string) (format job.Format, compression string) {
	name = strings.ToLower(name)
	if compression = compressionOfExtension[filepath.Ext(name)]; compression != "" {
		name = strings.TrimSuffix(name, filepath.Ext(name))
	}
	return formatOfExtension[filepath.Ext(name)], compression
}

// partName sorts by partition and then by index, and appended parts after
// those of earlier jobs.
func (t *Target) partName(partition, index int) string {
	name := "part-"
	if t.Mode == job.Append {
		name = appendedPrefix + t.Checked.UTC().Format("20060102T150405.000000") + "-"
	}
	name += fmt.Sprintf("%06d-%s", partition, t.ID)
	if index > 0 {
		name += fmt.Sprintf("_%06d", index)
	}
	if t.Encoding.Format == job.Text {
		return name + ".txt"
	}
	return name + "." + string(t.Encoding.Format)
}

// owns reports whether this write made the part.
func (t *Target) owns(name string) bool { return strings.Contains(name, "-"+t.ID) }

// isMarker reports whether a file is one that tools leave beside their parts,
// and that means nothing once those are gone.
func isMarker(name string) bool {
	switch name {
	case successName, "_metadata", "_common_metadata", ".DS_Store":
		return true
	}
	return strings.HasPrefix(name, ".") && strings.HasSuffix(name, ".crc")
}

func isHidden(name string) bool { return strings.HasPrefix(name, ".") || strings.HasPrefix(name, "_") }
