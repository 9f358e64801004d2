// The rule language; docs/language.md is its reference.
//
// Patterns and expressions share one syntax, because each side of a law is both; the checker tells
// them apart. A file is parsed one declaration at a time, so that an error spoils no other.
// For that reason the head of a phase and its closing brace each count as a declaration.
grammar Rules;

declaration
    : IMPORT (file=STRING | path+=word ('.' path+=word)*) ';'                                    # Import
    | CLASS id=UPPER '=' members+=UPPER ('|' members+=UPPER)* ';'                                # Class
    | PATTERN id=UPPER ('(' formals? ')')? '=' body=expression clauses+=clause* ';'              # Pattern
    | RULE id=name flags? ':' roots=items clauses+=clause* '=>' results=items ';'                # Rewrite
    | LAW id=name flags?
      ( members+=UPPER (',' members+=UPPER)*
      | ':' left=expression clauses+=clause* arrow=('<=>' | '=>') right=expression clauses+=clause*
      ) ';'                                                                                      # Law
    | OP id=UPPER IN domain=STRING '(' formals? ')' ('=' body=expression | '->' LIKE like=name) ';' # Op
    | EXTERN FN id=name '(' formals? ')' '->' type ';'                                           # Extern
    | EXTERN OP id=UPPER IN domain=STRING (AS alias=STRING)? '(' formals? ')' (OUTPUTS '>=' least=INTEGER)?
      clauses+=clause* ('=' results=items | '->' types+=typed (',' types+=typed)*) ';'           # ExternOp
    | FN id=name '(' formals? ')' '->' type clauses+=clause* '=' body=expression ';'             # Function
    | PARAM formal ';'                                                                           # Param
    | EXAMPLE id=name ':' results=items ';'                                                      # Example
    | TEST id=name flags? ':' roots=items '=>' results=items ';'                                 # Test
    | PHASE id=name (flags (BEFORE anchor=name)? | BEFORE anchor=name flags?)? '{'               # Phase
    | '}'                                                                                        # PhaseEnd
    ;

flags   : '[' list+=name (',' list+=name)* ']' ;
formals : list+=formal (',' list+=formal)* ;
formal  : word (optional='?' | spread='...')? (':' type ('=' fallback=expression)?)? ;
type    : '[' type ']' | TYPE | CONST | name ;
typed   : LIKE like=name | value=expression ;
clause  : WHERE value=expression | LET name '=' value=expression ;
items   : list+=item (',' list+=item)* ;
item    : value=expression spread='...'? ;

// Tightest first.
expression
    : callee=expression '(' (arguments+=argument (',' arguments+=argument)* ','?)? ')'           # Call
    | subject=expression '[' (indices+=item (',' indices+=item)*)?
      (colon=':' end=expression? | ':=' replacement=expression)? ']'                             # Subscript
    | subject=expression '.' word                                                                # Field
    | subject=expression '#' (INTEGER | name | '(' which=expression ')')                         # Output
    | subject=expression '?'                                                                     # Optional
    | subject=expression ':'
      ( qualifier=(CONST | SCALAR) element=TYPE?
      | element=TYPE
      | shape='[' (dims+=expression (',' dims+=expression)*)? ']'
      )                                                                                          # Constrained
    | <assoc=right> left=expression op='@' right=expression                                      # Binary
    | op=('-' | '!') operand=expression                                                          # Prefix
    | left=expression op=('*' | '/' | '%') right=expression                                      # Binary
    | left=expression op=('+' | '-') right=expression                                            # Binary
    | left=expression op='&' right=expression                                                    # Binary
    | left=expression op='|' right=expression                                                    # Binary
    | left=expression op=('==' | '!=' | '<' | '<=' | '>' | '>=' | IN) right=expression           # Binary
    | left=expression op='&&' right=expression                                                   # Binary
    | left=expression op='||' right=expression                                                   # Binary
    | IF condition=expression THEN yes=expression ELSE no=expression                             # Conditional
    | <assoc=right> left=expression op='??' right=expression                                     # Binary
    | '(' list+=item (',' list+=item)* comma=','? ')'                                            # Group
    | '[' ( list+=item
            ( FOR variables+=name (',' variables+=name)* IN source=expression (IF filter=expression)?
            | (',' list+=item)* ','?
            )
          )? ']'                                                                                 # List
    | EACH name                                                                                  # Each
    | (name | UPPER | TYPE | INTEGER | REAL | STRING | BOOLEAN | WILDCARD)                       # Atom
    ;

argument : rest='..' value=expression? | word '=' value=expression | item ;

// The words that begin a declaration are not reserved, and any word may name an attribute.
name
    : LOWER | IMPORT | CLASS | PATTERN | RULE | LAW | OP | EXTERN | PARAM | EXAMPLE | FN | TEST | PHASE
    | BEFORE | AS | OUTPUTS | LIKE
    ;
word : name | UPPER | TYPE | BOOLEAN | WHERE | LET | IN | FOR | IF | THEN | ELSE | EACH | CONST | SCALAR ;

IMPORT  : 'import' ;
CLASS   : 'class' ;
PATTERN : 'pattern' ;
RULE    : 'rule' ;
LAW     : 'law' ;
OP      : 'op' ;
EXTERN  : 'extern' ;
PARAM   : 'param' ;
EXAMPLE : 'example' ;
FN      : 'fn' ;
TEST    : 'test' ;
PHASE   : 'phase' ;
BEFORE  : 'before' ;
AS      : 'as' ;
OUTPUTS : 'outputs' ;
LIKE    : 'like' ;
WHERE   : 'where' ;
LET     : 'let' ;
IN      : 'in' ;
FOR     : 'for' ;
IF      : 'if' ;
THEN    : 'then' ;
ELSE    : 'else' ;
EACH    : 'each' ;
CONST   : 'const' ;
SCALAR  : 'scalar' ;
BOOLEAN : 'true' | 'false' ;
TYPE
    : 'float' | 'int' | 'bool' | 'string' | 'bf16' | 'f' ('16' | '32' | '64') | [iu] ('8' | '16' | '32' | '64')
    | 'f8e4m3fn' 'uz'? | 'f8e5m2' 'fnuz'? | 'f8e8m0' | 'f4e2m1' | [iu] '4'
    ;

INTEGER  : DIGITS ;
REAL     : DIGITS ('.' DIGITS)? ([eE] [+-]? DIGITS)? | 'inf' ;
WILDCARD : '_' ;
UPPER    : '_'? [A-Z] [A-Za-z0-9_]* ;
LOWER    : [a-z_] [A-Za-z0-9_]* ;
STRING   : '"' CHARACTER* '"' ;

SPACE         : [ \t\n\f]+ -> skip ;
LINE_COMMENT  : '//' ~[\n]* -> channel(HIDDEN) ;
BLOCK_COMMENT : '/*' .*? ('*/' | EOF) -> channel(HIDDEN) ;

// No rule accepts these, so every mistake is the parser's to report.
OPEN_STRING : '"' CHARACTER* ;
STRAY       : . ;

fragment DIGITS    : [0-9]+ ;
fragment CHARACTER : ~["\\\n] | '\\' ~[\n] ;
