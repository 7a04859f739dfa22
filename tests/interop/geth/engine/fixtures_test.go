package engine

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

var fixtures = flag.String("fixtures", "", "where to write the databases of libs/engines/lsm/tests/fixtures")

// The crate's own tests and its fuzz targets start from three tiny databases. Their contents are
// repeated in libs/engines/lsm/tests/read.rs.
func TestFixtures(t *testing.T) {
	forEachEngine(t, func(t *testing.T, e engine) {
		dir := t.TempDir()
		var flushed []operation
		for id := range 200 {
			flushed = append(flushed, operation{put, fixtureKey(id), bytes.Repeat([]byte{byte(id)}, 300)})
		}
		session(t, e.openAsGeth, dir, flushed, []operation{{removeRange, fixtureKey(190), fixtureKey(195)}})
		// The small sizes give Pebble's table an index of two levels.
		session(t, e.openSmall, dir,
			[]operation{{put, fixtureKey(1), []byte("logged")}, {remove, fixtureKey(2), nil}},
			[]operation{{removeRange, fixtureKey(10), fixtureKey(20)}},
			// It spans two of the log's blocks.
			[]operation{{put, fixtureKey(200), bytes.Repeat([]byte("U"), 33_000)}},
			[]operation{{put, fixtureKey(15), []byte("back")}},
		)
		requireAgreement(t, e, dir, newWorkload(100, 0))
		if *fixtures != "" {
			os.Remove(filepath.Join(dir, "LOG"))
			check(t, os.Remove(filepath.Join(dir, "LOCK")))
			check(t, os.CopyFS(filepath.Join(*fixtures, e.name), os.DirFS(dir)))
		}
	})
}

func fixtureKey(id int) []byte { return fmt.Appendf(nil, "key%03d", id) }
