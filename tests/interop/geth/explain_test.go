package interop

import "testing"

// explainsImport gives what reknit makes of the log of a geth that imports the next blocks.
func explainsImport(t *testing.T, g *geth, exitCode int) string {
	log := g.run("import", testChain().export(t, patientHeight, chainHeight)).exits(exitCode).stderr.String()
	explained := newReknit(t).run("explain", log).exits(0).stdout.String()
	contains(t, explained, `/geth/chaindata"`)
	return explained
}

func TestCheckExplainsAFailedImportAsLostNodes(t *testing.T) {
	inBothSchemes(t, func(t *testing.T, scheme string) {
		g := gethAt(t, scheme, patientHeight)
		g.damage(testChain().root(patientHeight), func(v *vandal) {
			for _, n := range v.towardsSlot(twins[0], 141)[1:] {
				v.drop(n)
			}
		})
		contains(t, explainsImport(t, g, 1), `"kind":"nodes"`)
	})
}

func TestCheckExplainsAHealthyLogAsNoFault(t *testing.T) {
	inBothSchemes(t, func(t *testing.T, scheme string) {
		contains(t, explainsImport(t, gethAt(t, scheme, patientHeight), 0), `"kind":"unknown"`)
	})
}
