package engine

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/cockroachdb/pebble/bloom"
	"github.com/cockroachdb/pebble/sstable"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func clone(t *testing.T, dir string) string {
	t.Helper()
	copied := t.TempDir()
	check(t, os.CopyFS(copied, os.DirFS(dir)))
	return copied
}

// list returns the paths of the files that match, in order.
func list(t *testing.T, dir, pattern string) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(dir, pattern))
	check(t, err)
	return paths
}

func names(t *testing.T, dir string) (all []string) {
	t.Helper()
	for _, path := range list(t, dir, "*") {
		all = append(all, filepath.Base(path))
	}
	return all
}

func newest(t *testing.T, dir, pattern string) string {
	t.Helper()
	paths := list(t, dir, pattern)
	if paths == nil {
		t.Fatalf("no file matches %s", pattern)
	}
	return paths[len(paths)-1]
}

func logBytes(t *testing.T, dir string) (total int) {
	t.Helper()
	for _, path := range list(t, dir, "*.log") {
		info, err := os.Stat(path)
		check(t, err)
		total += int(info.Size())
	}
	return total
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	check(t, err)
	return data
}

func edit(t *testing.T, path string, change func(data []byte) []byte) {
	t.Helper()
	check(t, os.WriteFile(path, change(read(t, path)), 0o644))
}

// layoutOf finds a table's blocks. Pebble's parser reads LevelDB's tables too.
func layoutOf(t *testing.T, path string) *sstable.Layout {
	t.Helper()
	filter := bloom.FilterPolicy(10)
	options := sstable.ReaderOptions{Filters: map[string]sstable.FilterPolicy{filter.Name(): filter}}
	table, err := sstable.NewMemReader(read(t, path), options)
	check(t, err)
	defer table.Close()
	layout, err := table.Layout()
	check(t, err)
	return layout
}
