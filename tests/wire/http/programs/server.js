// An API on Node's own HTTP server: /file is the file named on the command line, and an upload is sent back.
'use strict';
const fs = require('fs');
const http = require('http');

const [port, file] = process.argv.slice(2);

http.createServer((request, response) => {
    response.setHeader('X-RateLimit-Limit', '7');
    if (request.method === 'POST') {
        const parts = [];
        request.on('data', (part) => parts.push(part));
        request.on('end', () => response.end(Buffer.concat(parts)));
    } else if (request.url === '/file') {
        fs.createReadStream(file).pipe(response);
    } else {
        response.end('ok');
    }
}).listen(Number(port), '0.0.0.0');
