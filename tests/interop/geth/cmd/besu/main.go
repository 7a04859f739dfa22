// Command besu copies the state and the chain of a geth from `fixture` into a Bonsai database, for
// benches/compare. ROCKS is the script that runs rocksdbjni.
//
//	besu ROCKS GETH_DATADIR BESU_DATADIR
package main

import (
	"bufio"
	"log"
	"os"
	"os/exec"

	"reknit/interop/geth/fixture"
)

func main() {
	if len(os.Args) != 4 {
		log.Fatal("give the script and two data directories")
	}
	load := exec.Command(os.Args[1], "10.6.2", "load", "besu", fixture.NewBesu(os.Args[3], false), "/dev/stdin")
	load.Stderr = os.Stderr
	pipe, err := load.StdinPipe()
	check(err)
	check(load.Start())
	entries := bufio.NewWriterSize(pipe, 1<<20)
	fixture.AsBesu(os.Args[2], fixture.PebbleV2, false, func(key, value string) { fixture.WriteEntry(entries, key, value) })
	// The geth that it is compared with has its state in tables too.
	fixture.WriteEntry(entries, "", "flush")
	check(entries.Flush())
	check(pipe.Close())
	check(load.Wait())
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
