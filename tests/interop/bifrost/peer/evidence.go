package peer

import (
	"bytes"
	"crypto/sha256"
	"encoding/asn1"
	"encoding/binary"
	"fmt"
	"math/big"
)

type field struct {
	number int
	// raw is the whole field; contents is set if it is length-delimited.
	raw, contents []byte
}

func nested(number int, parts ...[]byte) []byte {
	contents := join(parts...)
	return join(binary.AppendUvarint([]byte{byte(number<<3 | 2)}, uint64(len(contents))), contents)
}

func text(number int, value string) []byte { return nested(number, []byte(value)) }

func varint(number, value int) []byte {
	return binary.AppendUvarint([]byte{byte(number << 3)}, uint64(value))
}

// fields reads varints and length-delimited fields, the only kinds in these messages.
func fields(message []byte) (all []field) {
	for len(message) > 0 {
		key, keySize := binary.Uvarint(message)
		value, valueSize := binary.Uvarint(message[keySize:])
		start, end := keySize+valueSize, keySize+valueSize
		if key&7 == 2 {
			end += int(value)
		}
		all = append(all, field{int(key >> 3), message[:end], message[start:end]})
		message = message[end:]
	}
	return all
}

// split gives an item's attestations, and all the rest of it.
func split(item []byte) (attestations [][]byte, subject []byte) {
	for _, f := range fields(item) {
		if f.number == 2 {
			attestations = append(attestations, f.raw)
		} else {
			subject = append(subject, f.raw...)
		}
	}
	return attestations, subject
}

func withinBounds(batches [][]byte) bool {
	items := fields(join(batches...))
	for _, item := range items {
		if attestations, _ := split(item.contents); len(attestations) > 128 {
			return false
		}
	}
	return len(items) <= 10_000
}

// attested is the set of a snapshot's attestations, however it was cut into batches and items.
func attested(batches [][]byte) map[string]bool {
	set := map[string]bool{}
	for _, item := range fields(join(batches...)) {
		attestations, subject := split(item.contents)
		hash := sha256.Sum256(subject)
		for _, attestation := range attestations {
			set[fmt.Sprint(item.number, hash, attestation)] = true
		}
	}
	return set
}

// asReleaseServes gives what THORNode 3.22 sends when it holds these batches, and the part of that
// which can be verified. It leaves each price feed's version out, though that is signed.
func asReleaseServes(batches [][]byte) (sent, verifiable [][]byte) {
	const priceFeed, version = 5, 1
	for _, item := range fields(join(batches...)) {
		if item.number != priceFeed {
			sent, verifiable = append(sent, item.raw), append(verifiable, item.raw)
			continue
		}
		attestations, subject := split(item.contents)
		var feed []byte
		for _, f := range fields(fields(subject)[0].contents) {
			if f.number != version {
				feed = append(feed, f.raw...)
			}
		}
		sent = append(sent, nested(priceFeed, nested(1, feed), join(attestations...)))
	}
	return sent, verifiable
}

func attest(signer Node, payload ...[]byte) []byte {
	key, der := signer.Sign(join(payload...))
	var signature struct{ R, S *big.Int }
	must(asn1.Unmarshal(der, &signature))
	r, s := signature.R.FillBytes(make([]byte, 32)), signature.S.FillBytes(make([]byte, 32))
	return nested(2, nested(1, key), nested(2, r, s))
}

// sample is a snapshot of all five kinds, which reknit must cut into several batches. It has a
// bucket of over 128 signers, memos that are not UTF-8, an empty batch and an empty item.
func sample(signers []Node) [][]byte {
	plain := func(kind int, signers []Node, parts ...[]byte) []byte {
		item := nested(1, parts...)
		for _, signer := range signers {
			item = append(item, attest(signer, parts...)...)
		}
		return nested(kind, item)
	}
	coin := join(nested(1, text(1, "BTC"), text(2, "BTC"), text(3, "BTC")), text(2, "5"))
	xmr := join(nested(1, text(1, "AB"), text(2, "XMR")), varint(4, 7), text(13, "key"))
	domain := fmt.Sprintf("domain=thorchain-xmr-observed-tx-v2\nnetwork=mainnet\npayload_length=%d\n", len(xmr))
	batches := [][]byte{
		nil,
		nested(1, nested(1, xmr), attest(signers[0], []byte(domain), xmr, []byte{0})),
		plain(2, signers, varint(1, 9), text(2, "BTC"), varint(3, 250), varint(4, 12)),
		plain(3, signers[:2], text(1, "ID"), text(2, "BTC"), nested(4, coin), varint(5, 9)),
		plain(4, signers[:2], text(1, "AB"), text(2, "BTC")),
		plain(4, nil, text(1, "CD"), text(2, "BTC")),
		plain(5, signers[:2], text(1, "version1"), varint(2, 1000), nested(3, varint(1, 5))),
	}
	for n := 1; n <= 40; n++ {
		memo := nested(7, bytes.Repeat([]byte{0xff, byte(n)}, 400_000))
		tx := join(nested(1, text(1, fmt.Sprint(n)), text(2, "BTC"), nested(5, coin), memo), varint(4, n))
		batches = append(batches, nested(1, nested(1, tx), attest(signers[0], tx, []byte{1}), varint(3, 1)))
	}
	return batches
}
