package engine

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"testing"
	"time"
)

const killedKeys = 10_000

// The child of TestKilled is this binary again, with these set.
const (
	dirVariable   = "ENGINE_WRITER_DIR"
	roundVariable = "ENGINE_WRITER_ROUND"
)

// Each round recovers from the last one's kill, and is killed while it opens, logs, flushes or
// compacts.
func TestKilled(t *testing.T) {
	forEachEngine(t, func(t *testing.T, e engine) {
		if dir := os.Getenv(dirVariable); dir != "" {
			writeUntilKilled(t, e, dir)
			return
		}
		dir, w := t.TempDir(), newWorkload(killedKeys, 0)
		session(t, e.openSmall, dir, w.batches(5_000)...)
		for round := range 12 {
			child := exec.Command(os.Args[0], "-test.run", "^TestKilled$/^"+e.name+"$", "-seed", fmt.Sprint(*seed))
			child.Env = append(os.Environ(), dirVariable+"="+dir, fmt.Sprint(roundVariable, "=", round))
			child.Stderr = os.Stderr
			output, err := child.StdoutPipe()
			check(t, err)
			check(t, child.Start())

			progress := bufio.NewScanner(output)
			lines := 1
			if round%3 != 2 {
				lines += 1 + w.Intn(100)
			}
			for range lines {
				if !progress.Scan() || progress.Text() != "." {
					t.Fatalf("the writer stopped: %s", progress.Text())
				}
			}
			time.Sleep(time.Duration(w.Intn(15_000)) * time.Microsecond)
			check(t, child.Process.Kill())
			child.Wait()
			if child.ProcessState.Exited() {
				t.Fatal("the writer ended before it was killed")
			}
			requireAgreement(t, e, dir, w)
		}
	})
}

// writeUntilKilled prints a line before it opens the database, and before each batch.
func writeUntilKilled(t *testing.T, e engine, dir string) {
	round, err := strconv.ParseInt(os.Getenv(roundVariable), 10, 64)
	check(t, err)
	w := newWorkload(killedKeys, 1+round)
	fmt.Println(".")
	db, err := e.openSmall(dir)
	check(t, err)
	for range 10_000 {
		fmt.Println(".")
		length := 1 + w.Intn(100)
		if w.Intn(30) == 0 {
			length = 2_000
		}
		check(t, db.write(w.batch(length)))
	}
}
