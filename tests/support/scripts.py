"""Seeded bash scripts, generated from a grammar and then sometimes mutated.

They name only the stand-in programs and the files of tests/differential/sandbox.py.
"""

import random
import re


def _choices(text):
    """Alternatives are parted by ` ¦ ` or a line's end. `⏎` is a newline and `⇥` a tab."""
    choices = (choice for line in text.strip().splitlines() for choice in line.strip().split(" ¦ "))
    return [choice.replace("⏎", "\n").replace("⇥", "\t") for choice in choices]


#: Each rule's first alternative is the one taken once the script is deep enough.
_RULES = {
    # Inherited variables are unknown, so most scripts first set theirs, and show them at the end.
    "opening": """
        x=«text» y=«text» z= v=(«text» b); set -- «text» d ¦ x=d y=«text» v=(); unset z; set --
        x=«text» y=1 z= v=(d «text» ''); set -- a ¦ x=1 y=x z= v=(1 0); set -- «text» '' b ¦ :
    """,
    "closing": 'p "$x" ¦ p "$y" ¦ p $x $y ¦ p "${v[@]}" ¦ p "$@" ¦ put last ¦ put last',
    "body": """
        «state»; «use» ¦ «state»⏎«state»⏎«use» ¦ «list»⏎«use» ¦ «command»
        «state»⏎«compound»⏎«use» ¦ «state»; «list» ¦ «compound»; «use»; «use»
    """,
    "list": """
        «step» ¦ «command» ¦ «step»; «step» ¦ «command»⏎«step» ¦ «step» && «step»
        «step» || «command» ¦ «step» && «step» || «step» ¦ «command» | «step» ¦ «step» |& «step»
        «step» & «step» ¦ ! «step» ¦ time «step» ¦ «step» # it's $(p no)⏎«step» ¦ «step»; «jump»
        «test» && «jump»; «step» ¦ «step» &&⏎«step»
    """,
    "command": "«use» ¦ «step» ¦ «step» ¦ «compound» ¦ «compound» ¦ «heredoc»",
    "step": "«use» ¦ «state»",
    "jump": "break ¦ continue ¦ return ¦ exit ¦ break 2 ¦ continue 2 ¦ return 1",
    "test": """
        p ¦ no ¦ true ¦ false ¦ «step» ¦ [ -f «word» ] ¦ [ «word» = a ] ¦ test -n «word»
        [[ «word» == a* ]] ¦ [[ -d «word» || ! ( «word» < b ) ]] ¦ [[ «word» =~ ^(a|b c)$ ]]
        [[ «number» -eq 1 ]] ¦ [[ -v «name» ]] ¦ (( «sum» )) ¦ [[ a != @(«word»|b) ]]
    """,
    "compound": """
        { «list»; } ¦ ( «list» ) ¦ { «list»; } «redirect» ¦ («list») «redirect» ¦ ((«step») )
        if «test»; then «list»; fi ¦ if «test»; then «list»; else «list»; fi
        if «test»⏎then «step»⏎elif «test»; then «step»; else «step»; fi
        for «name» in «word» «word»; do «list»; done ¦ for «name» in a d; { «list»; }
        for «name» do «list»; done ¦ for ((i = 0; i < 2; i++)); do «list»; done
        for i in 1 2 3; do «use»; «state»; done ¦ while «test»; do «list»; break; done
        while read -r «name»; do «list»; done < lines ¦ until «test»; do «list»; break; done
        select «name» in a d; do «list»; break; done <<< 1
        case «word» in a) «list»;; b | d*) «step» ;& (*) «step»;; esac
        case «word» in⏎«word») «step» ;;&⏎?) «step»⏎esac
        f() { «list»; }; «call» ¦ function f { «list»; }; «state»; «call» ¦ f() ( «list» ); «call»
        f() { local «name»=«word»; «list»; }; «call» ¦ f() { «use»; } «redirect»; «state»; «call»
        g() { «step»; }; f() { local «name»=d; g; }; «call» ¦ «test» && p() { «step»; }
        cd() { «step»; } ¦ command_not_found_handle() { «use»; }; absent
        trap '«plain»' «signal» ¦ trap "«plain»" «signal» ¦ eval '«plain»' ¦ eval "«plain»"
        eval «plain» ¦ «name»='«plain»'; eval "$«name»" ¦ /bin/bash -c '«plain»' a b
        shopt -s expand_aliases⏎alias q='«plain»'⏎q «word» ¦ . ./library ¦ source library a
        coproc { «list»; }; wait ¦ coproc «name» ( «step» ); wait
        shopt -s lastpipe; echo d | «state» ¦ shopt -s extglob⏎put !(a|d|lines)
    """,
    "plain": """
        p $x ¦ put $x ¦ put $y $1 ¦ x=b ¦ y=d ¦ cd d ¦ put a ¦ r > $x ¦ put $(q) ¦ p; put new
    """,
    "call": 'f ¦ f «word» ¦ f «word» «word» ¦ «name»=«word» f ¦ f; f ¦ p "$(f)" ¦ f | p',
    "signal": "EXIT ¦ EXIT ¦ ERR ¦ DEBUG ¦ RETURN ¦ 0",
    "heredoc": """
        { p <<E⏎«quoted» '«quoted»'⏎E⏎} ¦ { p <<'E' «redirect»⏎$(q) \\⏎E⏎}
        { p <<-E; q <<"F"⏎⇥«quoted»⏎⇥E⏎`r`⏎F⏎} ¦ { read «name» <<E⏎«quoted»⏎E⏎}
        p "$(q <<E⏎) «quoted»⏎E⏎)" ¦ { /bin/bash <<E⏎«plain»⏎E⏎}
    """,
    "use": """
        p «word» ¦ put «word» ¦ put «text» «pattern» ¦ p «word» «word» ¦ q «word» «redirect»
        p «expansion» ¦ p "«quoted»" ¦ q «pattern» ¦ p «word» ¦ r «word» ¦ p "$x" "$y" ¦ p "$PWD"
        echo «word» «redirect» ¦ «redirect» ¦ put $«name» ¦ put "$«name»" ¦ put new ¦ : «word»
        «name»=«word» put «word» ¦ «program» «word» ¦ command put «word» ¦ exec put «word»
        «redirect» r «word» ¦ put "${v[@]}" ¦ put "$@" ¦ builtin echo > «word»
    """,
    "program": """
        p ¦ 'p'ut ¦ \\put ¦ p"u"t ¦ {put,a} ¦ $'\\x70ut' ¦ ${z:-put} ¦ $z put ¦ $«name» ¦ pu\\⏎t
    """,
    "state": """
        «name»=«text» ¦ «name»=«word» ¦ «name»=«word» ¦ «name»+=«word» ¦ x=«word» y=$x
        v=(«word» «word») ¦ v+=(«word») ¦ v[«sum»]=«word» ¦ v=([1]=«word» «word») ¦ x=(a b)
        «declare» «name»=«word» ¦ «declare» «name» ¦ declare -a v=(«word» b) ¦ unset «name»
        cd «folder» ¦ cd «folder» ¦ cd «word» ¦ cd -P «folder» ¦ pushd «folder» ¦ popd
        set -- «word» «word» ¦ shift ¦ «option» ¦ «rare»
    """,
    "rare": """
        IFS=/ ¦ IFS= ¦ IFS=a ¦ IFS=', ' ¦ read «name» <<< «word» ¦ read -a v < lines ¦ read < lines
        printf -v «name» %s «word» ¦ mapfile -t v < lines ¦ getopts ab «name» -a ¦ let "«sum»"
        (( «sum» )) ¦ : ${«name»:=«word»} ¦ HOME=d ¦ CDPATH=d ¦ OLDPWD=d ¦ PWD=d ¦ GLOBIGNORE=a
        unset 'v[0]' ¦ unset -f f ¦ declare -n x=y ¦ declare -A v=([a]=«word») ¦ exec «redirect»
        «name»='v[$(r)]' ¦ «name»='$(r)' ¦ x=y ¦ «name»=«word» : ¦ «name»=«word» eval :
    """,
    "declare": """
        export ¦ declare ¦ local ¦ readonly ¦ declare -i ¦ declare -u ¦ declare -g ¦ typeset -l
    """,
    "option": """
        set -e ¦ set -f ¦ set +B ¦ set -u ¦ set -P ¦ set -k ¦ set -o pipefail ¦ set -o posix
        shopt -s nullglob ¦ shopt -s dotglob ¦ shopt -s globstar ¦ shopt -s nocaseglob
        shopt -s cdable_vars ¦ shopt -s nocasematch
    """,
    "redirect": """
        > «word» ¦ >«word» ¦ >> «word» ¦ 2> «word» ¦ &>«word» ¦ &>> «word» ¦ >| «word» ¦ 3<> «word»
        >& «word» ¦ {x}> «word» ¦ < «word» ¦ <<< «word» ¦ 2>&1 ¦ >&- ¦ > >(«step») ¦ > new
    """,
    "folder": "d ¦ d ¦ d/e ¦ .. ¦ link ¦ link/.. ¦ absent ¦ - ¦ ~ ¦ e",
    "name": "x ¦ x ¦ y",
    "word": """
        «text» ¦ «text» ¦ «text» ¦ $«name» ¦ "«quoted»" ¦ «expansion» ¦ «expansion» ¦ «pattern»
        «word»«word» ¦ «word»/«text»
    """,
    "text": """
        a ¦ b ¦ d ¦ new ¦ d/c ¦ 'a b' ¦ "b  d" ¦ a\\ b ¦ '' ¦ '*' ¦ $'a\\tb' ¦ $"b" ¦ 1 ¦ put
        ../up ¦ link/new ¦ link/../new ¦ pointer ¦ a,b ¦ é ¦ '{a,b}' ¦ '~' ¦ \\$x ¦ a\\⏎b
    """,
    "pattern": """
        * ¦ d/* ¦ ? ¦ [ab] ¦ [!a] ¦ */ ¦ **/c ¦ .h* ¦ n* ¦ A* ¦ [[:alpha:]] ¦ {a,b} ¦ {1..3}
        {,d/}c ¦ {a,«word»} ¦ {a..e..2} ¦ {08..10} ¦ {a} ¦ ~ ¦ ~/new ¦ ~+/new ¦ ~- ¦ k=~/a
    """,
    "quoted": "$«name» ¦ «expansion» ¦ a «expansion» ¦ «expansion»/b ¦ \\$x\\a ¦ «quoted»«quoted»",
    "expansion": """
        $«name» ¦ ${«name»} ¦ ${«name»«default»«word»} ¦ ${«name»«default»«word»} ¦ ${«name»«edit»}
        ${«name»«edit»} ¦ ${#«name»} ¦ ${!«name»} ¦ $1 ¦ $@ ¦ $* ¦ $# ¦ ${@:2} ¦ ${v[«sum»]}
        ${v[@]} ¦ ${v[*]} ¦ $v ¦ ${#v[@]} ¦ ${!v[@]} ¦ ${v[@]«edit»} ¦ $PWD ¦ $HOME ¦ $((«sum»))
        «substitution» ¦ «substitution»
    """,
    "substitution": """
        $(p) ¦ $(«list») ¦ `«plain»` ¦ `p \\`q\\`` ¦ $(echo «word») ¦ $(pwd) ¦ $(< lines) ¦ $[«sum»]
        <(«step») ¦ ${z:-'$(q)'} ¦ $(case a in a) «step»;; esac) ¦ $(printf %s «word») ¦ $_ ¦ $REPLY
    """,
    "default": ":- ¦ :- ¦ - ¦ :+ ¦ + ¦ := ¦ = ¦ :?",
    "edit": """
        #a ¦ ##*/ ¦ %/* ¦ %%«word» ¦ #«word» ¦ /a/b ¦ //«word»/«word» ¦ /#/d/ ¦ /%b/&& ¦ ^^ ¦ ^ ¦ ,,
        :1 ¦ :0:1 ¦ : -1 ¦ :«number» ¦ @Q ¦ @U ¦ @P
    """,
    "sum": "«number» ¦ «number» ¦ «number» + «number» ¦ «name» = «number» ¦ «name»++ ¦ («sum») * 2",
    "number": "1 ¦ 0 ¦ 2 ¦ -1 ¦ 010 ¦ «name» ¦ $«name» ¦ $(q) ¦ '$(q)' ¦ ${«name»:-1}",
}
_GRAMMAR = {name: _choices(text) for name, text in _RULES.items()}
_FRAGMENTS = [
    *" \t\n'\"`\\$(){}[]<>|&;#!*=~-",
    *_choices("""
        \\⏎ ¦ \\⏎ ¦ $( ¦ ${ ¦ $(( ¦ (( ¦ )) ¦ [[ ¦ ]] ¦ $' ¦ $[ ¦ <( ¦ ;; ¦ && ¦ <<E ¦ ⏎E⏎ ¦ $(r)
        `r` ¦ x= ¦ v[ ¦ 2> ¦ if ¦ then ¦ fi ¦ do ¦ done ¦ in ¦ esac ¦ time ¦ coproc ¦ function
    """),
]
_DEPTH = 7


def script(seed):
    """The same seed gives the same script. One in three is mutated, and may then be invalid."""
    generator = random.Random(seed)
    text = _derive(generator, "body", _DEPTH)
    for _ in range(generator.choice((0, 0, 0, 0, 1, 2))):
        text = mutate(generator, text)
    return "\n".join((_derive(generator, "opening", 2), text, _derive(generator, "closing", 1)))


def _derive(generator, rule, depth):
    choices = _GRAMMAR[rule]
    template = generator.choice(choices) if depth > 0 else choices[0]
    return re.sub("«(.*?)»", lambda name: _derive(generator, name[1], depth - 1), template)


def mutate(generator, text):
    """Inserts, deletes, replaces or repeats a little of the text."""
    start = generator.randrange(len(text) + 1)
    end = start + generator.choice((1, 1, 2, 5))
    fragment = generator.choice(_FRAGMENTS)
    middle = generator.choice(
        (
            fragment + text[start:end],
            f" {fragment} " + text[start:end],
            fragment,
            "",
            text[start:end] * 2,
        )
    )
    return text[:start] + middle + text[end:]


def minimise(text, still_fails):
    """Deletes ever smaller pieces of the text for as long as it still fails."""
    for size in (32, 16, 12, 8, 6, 5, 4, 3, 2, 1):
        start = 0
        while start < len(text):
            shorter = text[:start] + text[start + size :]
            if still_fails(shorter):
                text = shorter
            else:
                start += 1
    return text
