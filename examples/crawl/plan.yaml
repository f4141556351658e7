name: crawl
goal: Read every page of a website, and say what it is about
params: {website: "http://127.0.0.1:8802"}
resources:
  website: {capacity: 4, rate: 40/s}

tasks:
  - id: explore
    tool: explore  # adds a task for each page that it finds
  - id: summarise
    needs: explore
    tool: summarise
    verify: {result: {properties: {read: {minimum: 400}}}}
