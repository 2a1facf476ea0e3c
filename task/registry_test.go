package task

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/udf"
)

func TestKeysThatJSONCannotTellApartAreRefused(t *testing.T) {
	type key struct {
		time.Time
		Shard int
	}
	list := func(shards ...int) error {
		_, err := ListFunc[None, key](func(context.Context, None) (partitions []Partition[key], _ error) {
			for _, shard := range shards {
				partitions = append(partitions, Partition[key]{Key: key{Shard: shard}})
			}
			return partitions, nil
		}).erased(t.Context(), nil)
		return err
	}
	if err := list(7, 7); err != nil {
		t.Errorf("equal keys gave %v", err)
	}
	err := list(7, 7, 8)
	if _, ok := errors.AsType[udf.PermanentError](err); !ok || !strings.Contains(err.Error(), "partitions 0 and 2 differ") {
		t.Errorf("got %v", err)
	}
}
