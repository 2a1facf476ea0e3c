package udf

import (
	"errors"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"
)

func TestSnakeCase(t *testing.T) {
	for name, want := range map[string]string{
		"N": "n", "UserID": "user_id", "UserIDs": "user_ids", "HTTPStatus": "http_status",
		"P99": "p99", "Sha256Sum": "sha256_sum", "IsOK": "is_ok", "Größe": "größe",
	} {
		if got := snakeCase(name); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}

type args struct {
	MaxLen int8
	Prefix string `json:"start,omitempty"`
	Wait   time.Duration
	Since  *time.Time
	Addr   netip.Addr
	Rules  []struct{ Name string }
}

func TestDecodeArgs(t *testing.T) {
	got, err := DecodeArgs[args]([]byte(
		`{"max_len": "5", "start": 1.50, "wait": "90s", "since": "2026-01-02", "addr": "::1", "rules": [{"name": "a"}]}`))
	day := time.Date(2026, 1, 2, 0, 0, 0, 0, time.UTC)
	want := args{5, "1.50", 90 * time.Second, &day, netip.IPv6Loopback(), []struct{ Name string }{{"a"}}}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
	for object, want := range map[string]string{
		`{"maxlen": 1}`:           `unknown argument "maxlen": it takes max_len, start, wait`,
		`{"max_len": 300}`:        `"max_len" cannot be 300`,
		`{"max_len": 1.5}`:        `"max_len" cannot be 1.5`,
		`{"wait": 5}`:             "missing unit",
		`{"start": []}`:           `"start" cannot be []`,
		`{"rules": [{"nme": 1}]}`: `unknown field "nme"`,
	} {
		_, err := DecodeArgs[args]([]byte(object))
		if _, ok := errors.AsType[PermanentError](err); !ok || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", object, err)
		}
	}
}

type tree struct{ Children []tree }

func TestAddRefuses(t *testing.T) {
	none := reflect.TypeFor[struct{}]()
	for want, e := range map[string]Entry[int]{
		"is not a struct":       {Out: reflect.TypeFor[string]()},
		"has no column type":    {Out: reflect.TypeFor[struct{ C chan int }]()},
		"has no exported field": {Out: reflect.TypeFor[struct{ Addr netip.Addr }]()},
		"contains itself":       {Out: reflect.TypeFor[tree]()},
		"two fields named":      {Out: reflect.TypeFor[struct{ ID, Id int }]()}, //nolint:revive // The clash is the test.
		"needs a time.Time": {Out: reflect.TypeFor[struct {
			Day int `sluice:",date"`
		}]()},
		"is not exported": {Out: none, Key: reflect.TypeFor[[]struct{ from int }]()},
	} {
		e.Name, e.Args, e.In = "f", none, none
		if err := new(Registry[int]).Add(e); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
