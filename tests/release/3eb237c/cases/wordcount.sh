awk 'BEGIN { for (i = 1; i <= 300000; i++) printf "w%d%s", i * i % 1009 % 37, i % 9 ? " " : "\n" }' >large.txt
printf 'to be\tor  not\r\nto be, caf\303\251 to' >small.txt
in_any_group wordcount small.txt
in_any_group wordcount --top 12 large.txt small.txt
wordcount --top=1 --memory 1M --spin 0 --placement none --no-status - <small.txt
wordcount --top many small.txt || echo "status $?"
