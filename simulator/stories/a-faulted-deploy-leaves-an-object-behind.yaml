# Servers: 2, with --on-file-removal keep
#   1.   put crd into site/d.yaml
#   2.   put map1 into c.yaml
#   3.   drop map1
#   4.   put map5 into a.yaml
#   5. Mend all, and expect the cluster to match.
#   6.   put chart1 into site/d.yaml
#   7.   give c.yaml an object that the server refuses
#   8.   put map5 into chart1
#   9. After a rest, run `manifestd deploy`, with 19ms between files; on a, ServerError strikes a request after 3 good ones, 1 times; on b, helm is killed after 18 more requests.
#  10. On b: LostAnswer strikes a request after 3 good ones, 1 times.
#  11. Deploy with cp, 18ms between files, 15.721s between servers, shuffled.
# NeverMatches: map5 has the stamps (Some(9), None) and should have (18, None)
seed: 10314
servers: 2
prunes-removed-files: false
first-runs-no-helm: false
steps:
- edit:
    put:
      thing: crd
      into: site/d.yaml
- edit:
    put:
      thing: map1
      into: c.yaml
- edit:
    drop: map1
- edit:
    put:
      thing: map5
      into: a.yaml
- heal
- edit:
    put:
      thing: chart1
      into: site/d.yaml
- edit:
    spoil:
      file: c.yaml
      with: refused
- edit:
    put:
      thing: map5
      into: chart1
- deploy-by-command:
    gap: 19ms
    killed-after: null
    faults:
    - - 0
      - requests:
          mishap: server-error
          after: 3
          times: 1
    - - 1
      - kill-helm:
          after: 18
- fault:
    server: 1
    fault:
      requests:
        mishap: lost-answer
        after: 3
        times: 1
- deploy:
    in-place: true
    wipe-first: false
    gap: 18ms
    between-servers: 15s 721ms
    order: 697
    leaves-out: null
