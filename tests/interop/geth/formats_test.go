package interop

// Files in forms that the geth under test cannot be made to write.

import (
	"bytes"
	"encoding/binary"
	"os"
	"path/filepath"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/rlp"
	"github.com/golang/snappy"
)

// writeTable writes a freezer's table with one data file.
func writeTable(folder, name string, isCompressed bool, items [][]byte) {
	var data []byte
	index, kind := make([]byte, indexEntryBytes), ".r"
	for _, item := range items {
		if isCompressed {
			item, kind = snappy.Encode(nil, item), ".c"
		}
		data = append(data, item...)
		index = binary.BigEndian.AppendUint32(append(index, 0, 0), uint32(len(data)))
	}
	const version, tail = uint(2), uint(0)
	for ending, contents := range map[string][]byte{
		kind + "idx": index, ".0000" + kind + "dat": data, ".meta": must(rlp.EncodeToBytes([]uint{version, tail, uint(len(index))})),
	} {
		check(os.WriteFile(filepath.Join(folder, name+ending), contents, 0o600))
	}
}

// writeEra writes the blocks up to `height` as era1. geth exports only those from before the merge.
func writeEra(path string, s story, height int) {
	const version, header, body, receipts, difficulty, accumulator, blockIndex = 0x3265, 3, 4, 5, 6, 7, 0x3266
	var file []byte
	add := func(kind uint16, value []byte) {
		file = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint16(file, kind), uint32(len(value)))
		file = append(append(file, 0, 0), value...)
	}
	addCompressed := func(kind uint16, value any) {
		var framed bytes.Buffer
		writer := snappy.NewBufferedWriter(&framed)
		check(rlp.Encode(writer, value))
		check(writer.Close())
		add(kind, framed.Bytes())
	}
	add(version, nil)
	var starts []int
	allReceipts := append([]types.Receipts{nil}, s.receipts...)
	for number, block := range append([]*types.Block{s.genesis.ToBlock()}, s.blocks[:height]...) {
		starts = append(starts, len(file))
		addCompressed(header, block.Header())
		addCompressed(body, block.Body())
		addCompressed(receipts, allReceipts[number])
		add(difficulty, make([]byte, common.HashLength))
	}
	add(accumulator, make([]byte, common.HashLength))
	index := make([]byte, 8)
	for _, start := range starts {
		index = binary.LittleEndian.AppendUint64(index, uint64(start-len(file)))
	}
	add(blockIndex, binary.LittleEndian.AppendUint64(index, uint64(len(starts))))
	check(os.WriteFile(path, file, 0o600))
}
