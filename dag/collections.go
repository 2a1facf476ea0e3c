package dag

import (
	"cmp"
	"container/heap"
	"iter"
	"slices"
)

// link is an item's place in a list. It lives inside the item, so that moving
// between lists allocates nothing.
type link[T any] struct {
	prev, next *link[T]
	list       *list[T]
	item       T
}

// unlink takes the item out of its list, if it is in one.
func (k *link[T]) unlink() {
	l := k.list
	if l == nil {
		return
	}
	if k.prev == nil {
		l.front = k.next
	} else {
		k.prev.next = k.next
	}
	if k.next == nil {
		l.back = k.prev
	} else {
		k.next.prev = k.prev
	}
	k.prev, k.next, k.list = nil, nil, nil
	l.len--
}

type list[T any] struct {
	front, back *link[T]
	len         int
}

// push moves an item to the back, from wherever it was.
func (l *list[T]) push(k *link[T], item T) {
	k.unlink()
	k.item, k.list, k.prev = item, l, l.back
	if l.back == nil {
		l.front = k
	} else {
		l.back.next = k
	}
	l.back = k
	l.len++
}

// all yields the items from the front. The current one may be unlinked.
func (l *list[T]) all() iter.Seq[T] {
	return func(yield func(T) bool) {
		for k := l.front; k != nil; {
			next := k.next
			if !yield(k.item) {
				return
			}
			k = next
		}
	}
}

// ranked is an item of a ranking. Its position counts from one, and is zero
// while it is in none.
type ranked[T any] interface {
	before(T) bool
	position() *int
}

// ranking is a priority queue whose items can move or leave.
type ranking[T ranked[T]] []T

func (r ranking[T]) Len() int           { return len(r) }
func (r ranking[T]) Less(i, j int) bool { return r[i].before(r[j]) }

func (r ranking[T]) Swap(i, j int) {
	r[i], r[j] = r[j], r[i]
	*r[i].position(), *r[j].position() = i+1, j+1
}

func (r *ranking[T]) Push(x any) {
	item := x.(T)
	*r = append(*r, item)
	*item.position() = len(*r)
}

func (r *ranking[T]) Pop() any {
	end := len(*r) - 1
	item := (*r)[end]
	*item.position() = 0
	*r = slices.Delete(*r, end, end+1)
	return item
}

// put adds an item, or moves it to where it now belongs.
func (r *ranking[T]) put(item T) {
	if at := *item.position(); at > 0 {
		heap.Fix(r, at-1)
	} else {
		heap.Push(r, item)
	}
}

func (r *ranking[T]) remove(item T) {
	if at := *item.position(); at > 0 {
		heap.Remove(r, at-1)
	}
}

// agenda collects items that need attention.
type agenda[T interface {
	comparable
	compare(T) int
}] []T

func (a *agenda[T]) add(item T) {
	if n := len(*a); n == 0 || (*a)[n-1] != item {
		*a = append(*a, item)
	}
}

// take empties the agenda. It gives each item once, in an order that does not
// depend on the order of adding: that keeps replicas of the state in step.
func (a *agenda[T]) take() []T {
	items := *a
	*a = nil
	slices.SortFunc(items, T.compare)
	return slices.Compact(items)
}

func insertSorted[T any](items []T, item T, compare func(T, T) int) []T {
	i, _ := slices.BinarySearchFunc(items, item, compare)
	return slices.Insert(items, i, item)
}

func deleteSorted[T any](items []T, item T, compare func(T, T) int) []T {
	if i, ok := slices.BinarySearchFunc(items, item, compare); ok {
		return slices.Delete(items, i, i+1)
	}
	return items
}

// tighter gives the smaller of two bounds, of which zero means none.
func tighter[T ~int | ~int64](a, b T) T {
	if a <= 0 || b <= 0 {
		return max(a, b, 0)
	}
	return min(a, b)
}

func sortedSet[T cmp.Ordered](items []T) []T {
	slices.Sort(items)
	return slices.Compact(items)
}

// step is 1 for true and -1 for false.
func step(up bool) int {
	if up {
		return 1
	}
	return -1
}
