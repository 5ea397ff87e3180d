awk 'BEGIN { for (v = 1; v <= 16; v++) { print v, v * 3 % 17, v % 4 + 0.5; if (v % 5 == 0) print v, v - 3, 2 }
             print 20, 21, 1; print 22, 21, 1 }' >edges.txt
echo 30 >vertices.txt
# The last digits of a rank depend on the order of its additions.
ranks() { graph pagerank "$@" | awk '{ printf "%s %.8f\n", $1, $2 }'; }
in_any_group graph bfs edges.txt
in_any_group graph bfs --undirected --source 22 edges.txt
in_any_group graph wcc --vertices vertices.txt edges.txt
in_any_group graph sssp --source 5 edges.txt
in_any_group ranks --iterations 10 edges.txt
