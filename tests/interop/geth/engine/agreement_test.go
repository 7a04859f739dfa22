package engine

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/ethdb"
)

// requireAgreement compares every way of reading `dir` with the engine's, on a copy.
func requireAgreement(t *testing.T, e engine, dir string, w workload) {
	t.Helper()
	judge, err := e.open(clone(t, dir), leastCache)
	check(t, err)
	defer judge.Close()
	r := openReader(t, dir)
	defer r.close()

	if name := r.ask("engine")[0][0]; !strings.HasPrefix(e.name, strings.ToLower(name)) {
		t.Fatalf("the reader takes it for %s", name)
	}
	requireSame(t, "a full scan", r.scan(), iterate(t, judge, nil, nil, 1<<30))
	for range 30 {
		requireSameCursor(t, r, judge, w)
	}
	requireSameLookups(t, r, judge, w)
	middle := w.bound()
	if len(middle) > 0 && r.size(nil, middle)+r.size(middle, nil) != r.size(nil, nil) {
		t.Fatalf("the sizes before and after %x do not add up", middle)
	}
	r.ask("verify")
	if found := r.damage(); found != nil {
		t.Fatalf("a sound database is called damaged: %v\n%v", found, names(t, dir))
	}
}

// bound is a key, a prefix of one, or the first key after one.
func (w workload) bound() []byte {
	key := append(w.key(), 0)
	return key[:max(len(key)-w.Intn(3), 1)]
}

func requireSameCursor(t *testing.T, r *reader, judge ethdb.Iteratee, w workload) {
	t.Helper()
	bounds := [][]byte{w.bound(), w.bound(), w.bound(), w.bound(), w.bound()}
	slices.SortFunc(bounds, bytes.Compare)
	position, to := bounds[0], bounds[4]
	if w.Intn(4) == 0 {
		to = nil
	}
	story := fmt.Sprintf("cursor %x %x", position, to)
	r.ask("cursor", encode(position), encode(to))
	for step := range 8 {
		count := w.Intn(80)
		story += fmt.Sprintf(", next %d", count)
		want := iterate(t, judge, position, to, count)
		requireSame(t, story, r.next(count), want)
		if want != nil {
			position = append(want[len(want)-1].key, 0)
		}
		// Far ahead, or a few keys ahead. A target behind the cursor must not move it.
		target := bounds[1+step/2]
		if near := iterate(t, judge, position, nil, w.Intn(40)); step%2 == 0 && near != nil {
			target = near[len(near)-1].key
		}
		story += fmt.Sprintf(", seek %x", target)
		r.ask("seek", encode(target))
		if bytes.Compare(target, position) > 0 {
			position = target
		}
	}
}

func requireSameLookups(t *testing.T, r *reader, judge ethdb.KeyValueReader, w workload) {
	t.Helper()
	keys := make([][]byte, 2000)
	for i := range keys {
		keys[i] = w.key()
		if i%4 == 0 {
			keys[i] = w.bound()
		}
	}
	for i, got := range r.get(keys) {
		isPresent, err := judge.Has(keys[i])
		check(t, err)
		want, _ := judge.Get(keys[i])
		if isPresent != (got != nil) || !bytes.Equal(got, want) {
			t.Fatalf("get %x: got %.20x, want %.20x (present: %t)", keys[i], got, want, isPresent)
		}
	}
}

func iterate(t *testing.T, db ethdb.Iteratee, from, to []byte, count int) (entries []entry) {
	t.Helper()
	it := db.NewIterator(nil, from)
	defer it.Release()
	for len(entries) < count && it.Next() && (to == nil || bytes.Compare(it.Key(), to) < 0) {
		entries = append(entries, entry{bytes.Clone(it.Key()), bytes.Clone(it.Value())})
	}
	check(t, it.Error())
	return entries
}

func requireSame(t *testing.T, what string, got, want []entry) {
	t.Helper()
	for i := range min(len(got), len(want)) {
		if !bytes.Equal(got[i].key, want[i].key) || !bytes.Equal(got[i].value, want[i].value) {
			t.Fatalf("%s: entry %d is %x = %.20x, want %x = %.20x",
				what, i, got[i].key, got[i].value, want[i].key, want[i].value)
		}
	}
	if len(got) != len(want) {
		t.Fatalf("%s: %d entries, want %d", what, len(got), len(want))
	}
}
