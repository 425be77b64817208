package guarded

import "github.com/dizgin/dizgin/runs/guarded/traffic"

func (g *Gateway) servedSayings(*ModelCall, *traffic.Given) [][]any { return nil }
