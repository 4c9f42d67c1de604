// Makes the calls of the interoperation test with Node's own HTTP client, on one connection.
'use strict';
const fs = require('fs');
const http = require('http');

const [base, file] = process.argv.slice(2);
const content = fs.readFileSync(file);
const agent = new http.Agent({keepAlive: true, maxSockets: 1});

function call(method, path, headers, body) {
    return new Promise((resolve, reject) => {
        http.request(base + path, {method, headers, agent}, (response) => {
            const parts = [];
            response.on('data', (part) => parts.push(part));
            response.on('end', () => {
                const received = Buffer.concat(parts);
                const {statusCode, headers} = response;
                resolve(`${statusCode} ${headers['x-ratelimit-remaining']} ${received.equals(content) ? 'file' : received.length}`);
            });
        }).on('error', reject).end(body);
    });
}

async function main() {
    console.log(await call('GET', '/'));
    console.log(await call('GET', '/file'));
    console.log(await call('POST', '/', {}, content));
    console.log(await call('POST', '/', {'Transfer-Encoding': 'chunked'}, content));
    console.log(await call('GET', '/'));
    console.log(await call('POST', '/', {}, content));
    agent.destroy();
}

main();
