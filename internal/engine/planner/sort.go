package planner

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/engine/block"
	"github.com/sluice/sluice/internal/engine/duck"
	"github.com/sluice/sluice/internal/engine/sqltree"
	"github.com/sluice/sluice/internal/engine/sqltype"
	"github.com/sluice/sluice/internal/job"
	"github.com/sluice/sluice/internal/plan"
)

type sorting struct {
	sameRows
	exprs []*sqltree.Expr
	// computed holds the keys that become columns; a collated one cannot.
	computed keys
	// order is the ORDER BY, and sortKey a BLOB whose bytes sort the same way.
	// Without sortKey, one task sorts all.
	order, sortKey string
}

// maxTop is the longest limit for which a heap is better than a sort.
const maxTop = 100_000

// unlikeTheirKeys lists the types whose sort keys do not order as they do.
var unlikeTheirKeys = []string{"INTERVAL", "BIT", "TIME WITH TIME ZONE", "VARIANT", "UNION"}

func (r *round) analyseSort(ctx context.Context, s *step, op *job.Sort) (_ operator, err error) {
	defer func() { err = s.blame(op.Keys.Pos, err) }()
	terms, err := r.sql.SortKeys(ctx, op.Keys.Text, s.input())
	if err != nil {
		return nil, err
	}
	o := &sorting{}
	for _, term := range terms {
		o.exprs = append(o.exprs, term.Expr)
	}
	ks, err := r.keysOf(ctx, s, o.exprs, s.input())
	if err != nil {
		return nil, err
	}
	var order, parts []string
	divisible := true
	for i, k := range ks {
		value := duck.Ident(k.column.Name)
		switch {
		case k.Collated && k.Volatile:
			return nil, errCollated
		case k.Collated:
			value = k.SQL
		default:
			o.computed = append(o.computed, k)
		}
		_, unlike := sqltype.Parse(k.column.Type).Find(unlikeTheirKeys...)
		divisible = divisible && !k.Collated && !unlike
		order, parts = append(order, value+" "+terms[i].Direction), append(parts, value, duck.String(terms[i].Direction))
	}
	if o.order = "ORDER BY " + strings.Join(order, ", "); divisible {
		// Without a text among them, short keys would come as a BIGINT.
		o.sortKey = "create_sort_key(" + strings.Join(parts, ", ") + ", NULL::VARCHAR, 'ASC NULLS LAST')"
	}
	return o, nil
}

func (o *sorting) reads(s *step) []usage { return []usage{s.want.plus(s.input(), o.exprs...)} }

func (o *sorting) lower(r *round, s *step, inputs []*relation) (*relation, error) {
	needed := s.want
	if len(o.computed) < len(o.exprs) {
		needed = s.wants[0]
	}
	in := r.keyed(s, sifted(s, 0, inputs[0]), o.computed, needed)
	var rel *relation
	switch {
	case s.limit > 0 && s.limit <= maxTop:
		rel = project(s, first(s, in, s.limit, o.order), s.kept()).noted(s, fmt.Sprintf("keeps only the top %d rows of each task", s.limit))
	case o.sortKey == "" || s.Partitions == 1 || s.Partitions == 0 && (in.partitions == 1 || r.small(in)):
		rel = clauses(s, s.kept(), gather(s, in), o.order)
	default:
		ranged, err := o.byRange(r, s, in)
		if ranged == nil {
			return nil, err
		}
		rel = clauses(s, s.kept(), ranged, o.order)
	}
	rel.ordered = true
	return rel, nil
}

// sample is what one task saw of the sort keys.
type sample struct {
	Rows int64 `json:"rows"`
	// Keys are in hexadecimal, and may be cut short: any bytes make a bound.
	Keys []string `json:"keys"`
}

const (
	samplesPerRange     = 200
	candidatesPerSample = 16
	maxSamples          = 200_000
	maxSampleDigits     = 256
)

// byRange shuffles rows so that each partition's sort before the next one's.
func (o *sorting) byRange(r *round, s *step, in *relation) (*relation, error) {
	if in.unstable || in.costly || in.parsed {
		in = cut(s, in)
	}
	expected := cmp.Or(s.Partitions, max(r.tasksFor(in.bytes()), r.memo.Slots))
	each := min(max(samplesPerRange*expected/in.partitions, 16), max(maxSamples/in.partitions, 1))
	// Where rows are known to be many, only one in stride has its key made.
	stride, lot := 1, duck.Ident(block.Reserved+"lot")
	if in.size.bounded && !in.size.reduced {
		stride = max(int(in.size.rows)/(in.partitions*each*candidatesPerSample), 1)
	}
	sampled := query(s, []duck.Column{{Name: "rows", Type: "BIGINT"}, {Name: "keys", Type: "VARCHAR[]"}}, []string{
		fmt.Sprintf(`SELECT count(*) * %d AS "rows", list_transform(arg_min(%s, %s, %d), lambda k: left(hex(k), %d)) AS "keys" `+
			"FROM (SELECT *, hash(row_number() OVER ()) AS %[3]s FROM ", stride, o.sortKey, lot, each, maxSampleDigits),
		fmt.Sprintf(") WHERE %s %% %d = 0", lot, stride),
	}, in)
	payloads, ok := r.collect(s, sampled.noted(s, "samples its keys, unless its input proves small"), plan.JSON)
	if !ok && !r.estimating {
		return nil, nil
	}
	samples, partitions := make([]sample, len(payloads)), expected
	var rows int64
	for i, payload := range payloads {
		if len(payload) == 0 {
			continue
		}
		if err := json.Unmarshal(payload, &samples[i]); err != nil {
			return nil, fmt.Errorf("read a sample: %w", err)
		}
		rows += samples[i].Rows
	}
	if ok {
		in = in.with()
		in.size = size{rows: float64(rows), text: in.size.text, bounded: true}
		partitions = cmp.Or(s.Partitions, r.tasksFor(in.bytes()))
	}
	if partitions == 1 {
		return gather(s, in), nil
	}
	position := duck.Column{Name: block.Reserved + "order", Type: "BLOB"}
	placed := perRow(s, append(slices.Clip(in.columns), position), "SELECT *, "+o.sortKey+" AS "+duck.Ident(position.Name)+" FROM ", in, "")
	bucket := search(duck.Ident(position.Name), bounds(samples, rows, min(partitions, maxChosen)), 0)
	return r.scatter(s, placed, in.columns, partitions, bucket).shuffle(s, nil), nil
}

// bounds gives up to n-1 keys, ascending, that cut the rows into equal ranges.
func bounds(samples []sample, rows int64, n int) (cuts []string) {
	type weighted struct {
		key  string
		rows float64
	}
	var all []weighted
	for _, s := range samples {
		for _, key := range s.Keys {
			all = append(all, weighted{key, float64(s.Rows) / float64(len(s.Keys))})
		}
	}
	slices.SortStableFunc(all, func(a, b weighted) int { return strings.Compare(a.key, b.key) })
	var below float64
	for i, w := range all {
		if i > 0 && w.key != all[i-1].key && len(cuts) < n-1 && below >= float64(rows)*float64(len(cuts)+1)/float64(n) {
			cuts = append(cuts, w.key)
		}
		below += w.rows
	}
	return cuts
}

// search spells a binary search: first, plus the number of cuts up to value.
func search(value string, cuts []string, first int) string {
	if len(cuts) == 0 {
		return fmt.Sprint(first)
	}
	middle := len(cuts) / 2
	return fmt.Sprintf("CASE WHEN %s < unhex(%s) THEN %s ELSE %s END", value, duck.String(cuts[middle]),
		search(value, cuts[:middle], first), search(value, cuts[middle+1:], first+middle+1))
}
