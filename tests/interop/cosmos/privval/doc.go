// Package privval has reknit's guardians sign for real CometBFT nodes, and holds them to CometBFT's own signer.
package privval
