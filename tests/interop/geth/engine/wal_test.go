package engine

import (
	"bytes"
	"flag"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

var walMegabytes = flag.Int("wal-megabytes", 80, "the size of the WAL whose scans are measured")

// A WAL holds small entries in no order. Reading each on its own would take 6,000 calls for each MB.
func TestScansOfALargeWAL(t *testing.T) {
	dir, w := t.TempDir(), newWorkload(1<<30, 0)
	db, err := pebbleV2.open(dir, 8192)
	check(t, err)
	for logBytes(t, dir) < *walMegabytes<<20 {
		// Some batches are longer than the piece that the reader takes at a time.
		batch := make([]operation, 1+w.Intn(20_000))
		for i := range batch {
			key := w.key()
			batch[i] = operation{put, key, w.value(key, w.Intn(300))}
		}
		large := w.key()
		batch = append(batch, operation{put, large, w.value(large, 40_000)}, operation{remove, batch[0].key, nil})
		check(t, gethWriter{db}.write(batch))
	}

	// Sixteen ranges of about the same size, and the digest of each.
	bounds := [][]byte{nil}
	sample := make([][]byte, 1600)
	for i := range sample {
		sample[i] = w.key()
	}
	slices.SortFunc(sample, bytes.Compare)
	for i := 100; i < len(sample); i += 100 {
		bounds = append(bounds, sample[i])
	}
	bounds = append(bounds, nil)
	digests, table := make([]uint32, len(bounds)-1), crc32.MakeTable(crc32.Castagnoli)
	it := db.NewIterator(nil, nil)
	for i := 0; it.Next(); {
		for bounds[i+1] != nil && bytes.Compare(it.Key(), bounds[i+1]) >= 0 {
			i++
		}
		digests[i] = crc32.Update(crc32.Update(digests[i], table, it.Key()), table, it.Value())
	}
	it.Release()
	check(t, db.Close())
	question, want := []any{"digest"}, [][]string{}
	for _, bound := range bounds {
		question = append(question, encode(bound))
	}
	for _, digest := range digests {
		want = append(want, []string{fmt.Sprint(digest)})
	}

	inside := filepath.Join(dir, "inside")
	check(t, os.Mkdir(inside, 0o755))
	megabytes, outside := logBytes(t, dir)>>20, t.TempDir()
	for _, c := range []struct {
		name, temporary string
		hasCopy         bool
	}{
		{"with a temporary directory", outside, true},
		{"with none", filepath.Join(outside, "absent"), false},
		{"with one in the database", inside, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Setenv("TMPDIR", c.temporary)
			r := openReader(t, dir)
			r.ask("cursor 61 62")
			r.next(10)
			if r.count("io", "wchar:") > 1<<20 {
				t.Error("a short scan made the reader write")
			}
			if got := r.ask(question...); fmt.Sprint(got) != fmt.Sprint(want) {
				t.Errorf("the digests are %v, want %v", got, want)
			}
			calls, written, peak := r.count("io", "syscr:"), r.count("io", "wchar:")>>20, r.count("status", "VmHWM:")>>10
			r.close()
			cpu := r.process.ProcessState.UserTime() + r.process.ProcessState.SystemTime()
			t.Logf("a WAL of %d MiB: %d read calls, %v of CPU, %d MiB of memory, %d MiB written",
				megabytes, calls, cpu.Round(10*time.Millisecond), peak, written)
			if c.hasCopy && calls > 50*megabytes {
				t.Error("too many read calls")
			}
			if c.hasCopy != (written > 0) {
				t.Errorf("a copy was expected: %t", c.hasCopy)
			}
			if peak > 64+megabytes/4 {
				t.Error("too much memory")
			}
			if left := names(t, c.temporary); left != nil {
				t.Errorf("files were left: %v", left)
			}
		})
	}
}
