package engine

import (
	"bufio"
	"bytes"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
)

type entry struct{ key, value []byte }

type damage struct {
	kind, file string
	offset     int64
	losesKeys  bool
	from, to   []byte
}

func (d damage) covers(key []byte) bool {
	isBeforeEnd := len(d.to) == 0 || bytes.Compare(key, d.to) < 0
	return d.losesKeys && bytes.Compare(d.from, key) <= 0 && isBeforeEnd
}

func (d damage) String() string {
	text := fmt.Sprintf("%s in %s at %d", d.kind, d.file, d.offset)
	if d.losesKeys {
		text += fmt.Sprintf(" loses [%x, %x)", d.from, d.to)
	}
	return text
}

// reader drives reknit-lsm through its example `query`.
type reader struct {
	t       *testing.T
	process *exec.Cmd
	input   io.WriteCloser
	output  *bufio.Reader
	stderr  bytes.Buffer
}

func queryCommand(t *testing.T, dir string) *exec.Cmd {
	binary := os.Getenv("QUERY_BIN")
	if binary == "" {
		t.Fatal("QUERY_BIN is not set: use tests/interop/run engine")
	}
	return exec.CommandContext(t.Context(), binary, dir)
}

func openReader(t *testing.T, dir string) *reader {
	r := &reader{t: t, process: queryCommand(t, dir)}
	r.process.Stderr = &r.stderr
	input, err := r.process.StdinPipe()
	check(t, err)
	output, err := r.process.StdoutPipe()
	check(t, err)
	r.input, r.output = input, bufio.NewReaderSize(output, 1<<16)
	check(t, r.process.Start())
	t.Cleanup(r.close)
	return r
}

func (r *reader) close() {
	r.input.Close()
	r.process.Wait()
}

// ask returns the words of each line of the answer.
func (r *reader) ask(question ...any) [][]string {
	r.t.Helper()
	fmt.Fprintln(r.input, question...)
	return r.answer()
}

func (r *reader) answer() (lines [][]string) {
	r.t.Helper()
	for {
		line, err := r.output.ReadString('\n')
		if err != nil {
			r.close()
			r.t.Fatalf("the reader stopped, %v: %s", r.process.ProcessState, &r.stderr)
		}
		if line == "\n" {
			return lines
		}
		lines = append(lines, strings.Split(line[:len(line)-1], " "))
	}
}

func (r *reader) next(count int) (entries []entry) {
	r.t.Helper()
	for _, words := range r.ask("next", count) {
		entries = append(entries, entry{r.decode(words[0]), r.decode(words[1])})
	}
	return entries
}

func (r *reader) scan() []entry {
	r.t.Helper()
	r.ask("cursor - -")
	return r.next(1 << 30)
}

// get has a nil value for each key that is absent.
func (r *reader) get(keys [][]byte) [][]byte {
	r.t.Helper()
	var questions bytes.Buffer
	for _, key := range keys {
		fmt.Fprintln(&questions, "get", encode(key))
	}
	// The answers would fill their pipe before the last question is written.
	go questions.WriteTo(r.input)
	values := make([][]byte, len(keys))
	for i := range keys {
		if lines := r.answer(); lines != nil {
			values[i] = r.decode(lines[0][0])
		}
	}
	return values
}

func (r *reader) size(from, to []byte) int64 {
	r.t.Helper()
	size, err := strconv.ParseInt(r.ask("size", encode(from), encode(to))[0][0], 10, 64)
	check(r.t, err)
	return size
}

// damage is what the questions so far have met.
func (r *reader) damage() (all []damage) {
	r.t.Helper()
	for _, words := range r.ask("damage") {
		offset, err := strconv.ParseInt(words[2], 10, 64)
		check(r.t, err)
		found := damage{kind: words[0], file: words[1], offset: offset, losesKeys: len(words) > 3}
		if found.losesKeys {
			found.from, found.to = r.decode(words[3]), r.decode(words[4])
		}
		all = append(all, found)
	}
	return all
}

// count is the number after `label` in one of the reader's files in /proc.
func (r *reader) count(file, label string) (number int) {
	r.t.Helper()
	text := read(r.t, fmt.Sprintf("/proc/%d/%s", r.process.Process.Pid, file))
	_, rest, _ := strings.Cut(string(text), label)
	_, err := fmt.Sscan(rest, &number)
	check(r.t, err)
	return number
}

func (r *reader) requireMemoryBelow(megabytes int) {
	r.t.Helper()
	if kilobytes := r.count("status", "VmHWM:"); kilobytes > megabytes<<10 {
		r.t.Fatalf("the reader took %d MB, more than %d", kilobytes>>10, megabytes)
	}
}

func (r *reader) decode(word string) []byte {
	if word == "-" {
		return []byte{}
	}
	decoded, err := hex.DecodeString(word)
	if err != nil {
		r.t.Fatal(err)
	}
	return decoded
}

func encode(data []byte) string {
	if len(data) == 0 {
		return "-"
	}
	return hex.EncodeToString(data)
}
