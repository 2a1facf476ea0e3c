package plan

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"runtime/debug"
	"sync"

	"github.com/sluice/sluice/tracker"
)

// revision must change whenever a program comes to mean other rows or other
// bytes, or else a release would reuse what an older one stored.
const revision = "1"

// EngineVersion names the revision of programs and the DuckDB that runs them.
var EngineVersion = sync.OnceValue(func() string {
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, module := range build.Deps {
			if module.Path == "github.com/duckdb/duckdb-go/v2" {
				return revision + " with duckdb-go " + module.Version
			}
		}
	}
	return revision
})

// Fingerprint gives the key of whatever parts describe, for this version of the
// engine. Parts are plain data: it panics on one that JSON cannot hold.
func Fingerprint(parts ...any) tracker.Key {
	encoded, err := json.Marshal(parts)
	if err != nil {
		panic("plan: fingerprint of a value that is not plain data: " + err.Error())
	}
	digest := sha256.Sum256(append(encoded, EngineVersion()...))
	return tracker.Key(hex.EncodeToString(digest[:16]))
}
