package main

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync"

	"github.com/rs/xid"
)

// gatewayConnections is the most that a gateway contest opens.
const gatewayConnections = 50

// proxy is the limit for a gateway on net/http: it reads nothing and stores nothing. Given a database, it is
// the limit for a durable one: it commits each request before passing it on, and each answer too.
func proxy(address, upstream string, database []string) error {
	target, err := url.Parse(upstream)
	if err != nil {
		return err
	}
	bare := httputil.NewSingleHostReverseProxy(target)
	bare.Transport, bare.BufferPool = transport, &buffers{}
	if len(database) > 0 {
		commit, err := openBare(database[0], gatewayConnections)
		if err != nil {
			return err
		}
		bare.Transport = committing{commit}
	}
	return http.ListenAndServe(address, bare)
}

type committing struct{ commit commitRow }

func (c committing) RoundTrip(request *http.Request) (response *http.Response, err error) {
	call := xid.New().String()
	if request.Body != nil {
		if request.Body, err = c.store(call, 0, request.Body); err != nil {
			return nil, err
		}
	}
	if response, err = transport.RoundTrip(request); err == nil {
		response.Body, err = c.store(call, 1, response.Body)
	}
	return response, err
}

func (c committing) store(call string, n int, body io.ReadCloser) (io.ReadCloser, error) {
	defer body.Close()
	text, err := io.ReadAll(body)
	if err == nil {
		err = c.commit(call, n, text)
	}
	return io.NopCloser(bytes.NewReader(text)), err
}

type buffers struct{ pool sync.Pool }

func (b *buffers) Get() []byte {
	if buffer, ok := b.pool.Get().(*[]byte); ok {
		return *buffer
	}
	return make([]byte, 32<<10)
}

func (b *buffers) Put(buffer []byte) { b.pool.Put(&buffer) }
